package checkpoint

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lullgraph/lull/internal/prim"
	"github.com/lullgraph/lull/nn"
	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

// State returns the values of a model's Vars under the names of nn.Named. To save an
// optimiser with its model, pass a struct of the two.
func State(model any) map[string]ops.Tensor {
	state := map[string]ops.Tensor{}
	for _, v := range nn.Named(model) {
		state[v.Name] = v.Var.Value()
	}
	return state
}

// Restore sets a model's Vars to the tensors of their names, with no copy on the same
// device. A tensor's type may be narrower than its Var's, and a Var with several names
// needs one. If any name is missing, extra or misshapen, the error, of kind ErrName,
// lists them all, and the model stays as it was.
func Restore(ctx context.Context, model any, tensors map[string]ops.Tensor) error {
	named, extra := nn.Named(model), maps.Clone(tensors)
	tx, found := txn.New(), map[*ops.Var]bool{}
	var problems, missing []string
	for _, v := range named {
		t, ok := tensors[v.Name]
		if !ok {
			continue
		}
		delete(extra, v.Name)
		old := v.Var.Value()
		switch {
		case t.DType() == 0 || old.DType() == 0: // and Set reports why
			tx.Set(v.Var, t)
		case !slices.Equal(t.Shape(), old.Shape()):
			problems = append(problems, fmt.Sprintf("%q has shape %v, and the model's %v", v.Name, t.Shape(), old.Shape()))
		case !prim.DType(t.DType()).Widens(prim.DType(old.DType())):
			problems = append(problems, fmt.Sprintf("%q is %v, and the model's %v; convert it with Cast", v.Name, t.DType(), old.DType()))
		case !found[v.Var]:
			tx.Set(v.Var, t.To(old.Device()).Cast(old.DType()))
		}
		found[v.Var] = true
	}
	for _, v := range named {
		if !found[v.Var] {
			missing = append(missing, v.Name)
		}
	}
	if missing != nil {
		problems = append(problems, fmt.Sprintf("missing: %q", missing))
	}
	if len(extra) > 0 {
		problems = append(problems, fmt.Sprintf("not in the model: %q", slices.Sorted(maps.Keys(extra))))
	}
	if problems != nil {
		return fmt.Errorf("lull: Restore: %w:\n\t%s", ErrName, strings.Join(problems, "\n\t"))
	}
	return tx.Commit(ctx)
}
