package soak

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lullgraph/lull/device"
	lt "github.com/lullgraph/lull/internal/lulltest"
	"github.com/lullgraph/lull/internal/naive"
	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

// reaches reports whether f holds for d or for a tensor in its history, which ends at a cut.
func (d *dual) reaches(f func(*dual) bool) bool {
	return f(d) || !d.cut && slices.ContainsFunc(d.from, func(in *dual) bool { return in.reaches(f) })
}

func (d *dual) released() bool { return d.reaches(func(d *dual) bool { return d.gone }) }

// game plays random transactions on a random graph, and follows the contract beside them.
type game struct {
	grower
	t     *testing.T
	seed  uint64
	wrt   *dual
	vars  map[*ops.Var]*dual
	order []*ops.Var
	tally map[string]int
}

func (g *game) check(ok bool, format string, args ...any) {
	if g.t.Helper(); !ok {
		g.t.Fatalf("seed %d on %v: "+format, append([]any{g.seed, g.dev}, args...)...)
	}
}

// assign makes a Var's value equal to d. Its slope is d's, though its history has ended.
func (g *game) assign(v *ops.Var, d *dual) {
	g.vars[v] = &dual{x: v.Value(), value: d.value, slope: d.slope, ofVar: true, owned: true, cut: true}
	g.pool = append(g.pool, g.vars[v])
}

func (g *game) some(chance int) []*dual {
	return slices.DeleteFunc(slices.Clone(g.pool), func(d *dual) bool {
		return g.IntN(chance) > 0 || d.released() && g.IntN(8) > 0
	})
}

// gradient marks the gradient of a random sum, and returns the check of its result.
func (g *game) gradient(tx *txn.Txn) func() {
	y := g.pool[len(g.pool)-1-g.IntN(min(len(g.pool), 3))]
	if y.released() || g.wrt.gone {
		return nil
	}
	weights := g.small(y.value.Shape...)
	grad := ops.Grad(y.x.Mul(lt.Upload(g.dev, weights)).Sum(), g.wrt.x)[0]
	if err := grad.Err(); err != nil {
		ended := y.reaches(func(d *dual) bool { return d.cut && (d.from != nil || d.ofVar) })
		g.check(errors.Is(err, ops.ErrNoHistory) && ended, "the gradient gave %v", err)
		g.tally["gradients refused"]++
		return nil
	}
	result := lt.Mark(tx, grad)
	return func() {
		dot := func(a, b naive.Array) float64 { return a.Binary("Mul", b).Reduce("Sum", 0, 1).Data[0].F }
		// A share of a tie among three is rounded, though their sum may not be.
		got, want := dot(result(), g.wrt.slope), dot(weights, y.slope)
		g.check(math.Abs(got-want) <= 1e-6, "the gradient gives a slope of %v, want %v", got, want)
		if g.tally["gradients"]++; want != 0 {
			g.tally["gradients that are not 0"]++
		}
	}
}

func (g *game) transaction() {
	tx, reads, keeps, releases := txn.New(), g.some(4), g.some(12), g.some(14)
	sets, results := map[*ops.Var]*dual{}, make([]func() naive.Array, len(reads))
	needed, dropped := slices.Concat(reads, keeps), false
	for i, d := range reads {
		results[i] = lt.Mark(tx, d.x)
	}
	for _, d := range releases {
		tx.Release(d.x)
	}
	for _, d := range keeps {
		tx.Keep(d.x)
	}
	for _, v := range g.order {
		switch g.IntN(12) {
		case 0:
			sets[v] = nil
			tx.Drop(v)
		case 1, 2, 3, 4:
			sets[v] = g.shaped(g.vars[v].value.Shape...)
			needed, dropped = append(needed, sets[v]), dropped || !g.vars[v].owned
			tx.Set(v, sets[v].x)
		}
	}
	checkGradient := g.gradient(tx)

	var want error
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	switch luck := g.IntN(16); {
	case luck == 0:
		cancel()
		want = context.Canceled
	case dropped || slices.ContainsFunc(needed, (*dual).released):
		want = ops.ErrReleased
	case luck == 1:
		tx.Keep(ops.Ones(g.dev, ops.Float64, 2).Take(0, ops.Scalar(g.dev, 2)))
		want = ops.ErrIndex
	}
	plan, _ := tx.Explain()
	launched := g.dev.Stats().Kernels
	var err error
	if g.IntN(2) == 0 {
		err = tx.Commit(ctx)
	} else {
		err = tx.Start(ctx).Wait()
	}
	g.check(errors.Is(err, want), "the commit gave %v, want %v", err, want)
	if g.tally["transactions"]++; err != nil {
		g.tally["transactions that failed"]++
		return
	}
	g.check(plan.Kernels == g.dev.Stats().Kernels-launched, "it launched %d kernels, after this plan:\n%v", g.dev.Stats().Kernels-launched, plan)
	for i, d := range reads {
		// Adding 0 drops the sign of a zero, which depends on the order of a sum.
		err := lt.Differ(results[i]().Binary("Add", constant(0)), d.value.Binary("Add", constant(0)), 0)
		g.check(err == nil, "read %d: %v", i, err)
	}
	if checkGradient != nil {
		checkGradient()
	}
	g.follow(keeps, releases, sets)
}

// follow does what the contract says that a transaction's success does.
func (g *game) follow(keeps, releases []*dual, sets map[*ops.Var]*dual) {
	for _, d := range keeps {
		d.holds, d.cut = d.holds+1, true
	}
	for _, v := range g.order {
		if next, set := sets[v]; set {
			if g.vars[v].owned = false; next != nil {
				g.assign(v, next)
			}
		}
	}
	for _, d := range releases {
		d.holds = max(d.holds-1, 0)
	}
	for _, d := range g.pool {
		d.gone = d.cut && d.holds == 0 && !d.owned
	}
}

func (g *game) play() {
	g.wrt = g.upload(g.length(), g.length())
	g.wrt.slope = g.small(g.wrt.value.Shape...)
	for range 1 + g.IntN(5) {
		for range 1 + g.IntN(6) {
			g.grow()
		}
		if d := pick(&g.grower, g.pool...); g.IntN(3) == 0 && !d.released() {
			g.order = append(g.order, ops.NewVar(d.x))
			g.assign(g.order[len(g.order)-1], d)
		}
		g.transaction()
		for i, d := range g.pool {
			err := d.x.Err()
			g.check(errors.Is(err, ops.ErrReleased) == d.released(), "tensor %d gives %v", i, err)
		}
		for _, v := range g.order {
			g.check(!g.vars[v].owned || v.Value() == g.vars[v].x, "a Var has another value")
		}
	}
}

func TestRandomGraphsGradientsAndMarksFollowTheContract(t *testing.T) {
	tally, games := map[string]int{}, scaled(1500, 100_000)
	if slices.Equal(lt.Devices(), []string{"cuda:0"}) && !*lt.Long { // where each kernel takes long to compile
		games = 15
	}
	for seed := range uint64(games) {
		g := game{t: t, seed: seed, vars: map[*ops.Var]*dual{}, tally: tally}
		g.Rand = rand.New(rand.NewPCG(seed, 0))
		open := pick(&g.grower, lt.Open, lt.Unguarded)
		g.dev = open(closer{t}, pick(&g.grower, lt.Devices()...), device.Threads(2))
		g.play()
		lt.Must(t, g.dev.Close())
	}
	if t.Logf("%d graphs: %v", games, tally); tally["gradients that are not 0"] < games/2 || tally["transactions that failed"] > tally["transactions"]/2 {
		t.Error("too little was checked")
	}
}

// closer is a test that closes its devices itself, and so keeps none until it ends.
type closer struct{ *testing.T }

func (closer) Cleanup(func()) {}
