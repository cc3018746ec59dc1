package matbridge_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/interop/matbridge"
	"github.com/lullgraph/lull/txn"
)

func Example() {
	dev, err := device.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	x := matbridge.From(dev, mat.NewDense(2, 2, []float64{1, 2, 3, 4}).T())
	var sums mat.Dense
	err = txn.New().Read(x.CumSum(1), &sums).Commit(context.Background())
	fmt.Println(sums.RawRowView(0), sums.RawRowView(1), err)
	// Output: [1 4] [2 6] <nil>
}
