// Package handle is the underlying type of ops.Tensor. It lets package txn
// reach a tensor's node without ops exporting a way to.
package handle

import "github.com/lullgraph/lull/graph"

// Tensor refers to a node. The zero value refers to none.
type Tensor struct{ node *graph.Node }

// Of returns a handle on n.
func Of(n *graph.Node) Tensor { return Tensor{n} }

// Node returns the node, or nil.
func (t Tensor) Node() *graph.Node { return t.node }
