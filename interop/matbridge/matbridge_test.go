package matbridge_test

import (
	"testing"

	"gonum.org/v1/gonum/mat"

	lt "github.com/lullgraph/lull/internal/lulltest"
	"github.com/lullgraph/lull/interop/matbridge"
	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

func TestMatricesAndViewsGoBothWays(t *testing.T) {
	dev, m := lt.Open(t, ""), mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6})
	for _, from := range []mat.Matrix{m, m.T(), m.Slice(0, 2, 1, 3), m.Slice(1, 2, 0, 3), m.ColView(1), mat.NewDiagDense(2, []float64{7, 8})} {
		rows, columns := from.Dims()
		var empty mat.Dense
		sized, x := mat.NewDense(rows, columns, nil), matbridge.From(dev, from)
		if lt.Commit(t, txn.New().Read(x, &empty).Read(x.Cast(ops.Float16), sized)); !mat.Equal(&empty, from) || !mat.Equal(sized, from) {
			t.Errorf("%v became %v and %v", from, &empty, sized)
		}
	}
	lt.Commit(t, txn.New().Read(ops.Zeros(dev, ops.Int8, 2, 1), m.Slice(0, 2, 1, 2)))
	lt.Want[float64](t, matbridge.From(dev, m), 1, 0, 3, 4, 0, 6)
	lt.Want[float64](t, matbridge.From(dev, &mat.Dense{}))
}

func TestMisuse(t *testing.T) {
	dev := lt.Open(t, "")
	read := func(x ops.Tensor, dst *mat.Dense) error { return txn.New().Read(x, dst).Commit(t.Context()) }
	lt.WantError(t, read(ops.Ones(dev, ops.Float32, 2), &mat.Dense{}), ops.ErrShape, "two axes")
	lt.WantError(t, read(ops.Ones(dev, ops.Float32, 2, 3), mat.NewDense(3, 2, nil)), ops.ErrShape, "3 × 2", "matbridge_test.go")
	lt.WantError(t, read(ops.Ones(dev, ops.Int64, 1, 1), &mat.Dense{}), ops.ErrDType, "Cast")
	lt.WantError(t, read(ops.Ones(dev, ops.Int8, 1, 1), nil), ops.ErrDType, "nil")
	lt.WantError(t, matbridge.From(dev, (*mat.Dense)(nil)).Err(), ops.ErrShape, "nil")
}
