package graph

import (
	"context"
	"fmt"

	"github.com/lullgraph/lull/internal/fault"
	"github.com/lullgraph/lull/internal/flat"
	"github.com/lullgraph/lull/internal/report"
)

// Explain returns what a commit of the marks would run now. It changes nothing.
func Explain(m *Marks) (report.Plan, error) {
	c, err := prepare(context.Background(), m, false, true)
	if err != nil {
		return nil, err
	}
	defer func() {
		for _, s := range c.used {
			s.Release()
		}
	}()
	var plan report.Plan
	add := func(g *Graph, program *flat.Program, before []string) error {
		p, err := g.runner.Explain(program)
		if err == nil {
			p.Before, plan = before, append(plan, p)
		}
		return err
	}
	err = c.entered(func() error {
		for _, p := range c.parts {
			var before []string
			for _, t := range p.transfers {
				before = append(before, fmt.Sprintf("%s arrive from %s", report.Bytes(int64(t.src.Size)), t.from.runner.Name()))
			}
			for _, call := range p.calls {
				before = append(before, fmt.Sprintf("the host runs %q, from %v", call.Name, call.Site))
			}
			if err := add(p.graph, &p.program, before); err != nil {
				return err
			}
		}
		for _, g := range c.graphs {
			if program := c.patchProgram(g); program != nil {
				if err := add(g, program, []string{"all else has succeeded, so slices of Vars are written in place"}); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return plan, err
}

// rehearse writes the programs that begin would, and follows apply on copies of the holds.
func (b *builder) rehearse(m *Marks, roots []*Node) {
	b.holds = map[*Node]*holdState{}
	hold := func(n *Node) *holdState {
		b.holds[n] = new(*b.holdOf(n))
		return b.holds[n]
	}
	for _, n := range m.reads {
		b.storeOf(n)
	}
	for _, n := range m.keeps {
		b.storeOf(n)
		h := hold(n)
		h.cut, h.count = true, h.count+1
	}
	for i, a := range m.sets {
		if hold(a.v.value).owned = false; a.value != nil {
			b.storeOfSet(i, a.value)
		}
	}
	for _, r := range m.releases {
		if b.holdOf(r.node).count > 0 {
			hold(r.node).count--
		}
	}
	for _, h := range b.holds {
		if !h.held() {
			h.gone = fault.ErrReleased
		}
	}
	b.chooseStores(roots)
	b.emit()
}
