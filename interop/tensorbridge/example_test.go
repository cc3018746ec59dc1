package tensorbridge_test

import (
	"context"
	"fmt"
	"log"

	"gorgonia.org/tensor"

	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/interop/tensorbridge"
	"github.com/lullgraph/lull/txn"
)

func Example() {
	dev, err := device.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	x := tensorbridge.From(dev, tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float32{1, 2, 3, 4})))
	square := new(tensor.Dense)
	err = txn.New().Read(x.MatMul(x), square).Commit(context.Background())
	fmt.Println(square.Shape(), square.Data(), err)
	// Output: (2, 2) [7 10 15 22] <nil>
}
