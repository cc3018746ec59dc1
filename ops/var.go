package ops

import (
	"github.com/lullgraph/lull/graph"
	"github.com/lullgraph/lull/internal/fault"
)

// Var is a cell for state that transactions replace with Set and free with
// Drop. It is safe for concurrent use.
type Var graph.Var

// NewVar returns a Var that holds a value equal to t, apart from t: releasing t
// does not affect it. The value is computed by the first commit that needs it.
// If t carries an error, so does the Var's value.
func NewVar(t Tensor) *Var {
	if !t.ok() {
		t = t.propagate("NewVar")
	}
	v, err := graph.NewVar(t.node())
	if err != nil {
		v = graph.FailedVar(fault.Here().Wrap("NewVar", err))
	}
	return (*Var)(v)
}

// Value returns the current value, which is the same tensor until the next Set.
func (v *Var) Value() Tensor {
	n := (*graph.Var)(v).Value()
	if n == nil {
		return misuse(ErrDevice, "Value", "the Var is nil or did not come from NewVar")
	}
	return wrap(n)
}
