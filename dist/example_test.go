package dist_test

import (
	"context"
	"fmt"
	"log"

	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/dist"
	"github.com/lullgraph/lull/ops"
)

// Under mpirun -n 3, each rank prints 3.
func ExampleWorld_AllReduce() {
	world, err := dist.Init()
	if err != nil {
		log.Fatal(err)
	}
	dev, err := device.Open("")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	sum, err := world.AllReduce(context.Background(), dist.Sum, ops.Scalar(dev, world.Rank()))
	fmt.Println(sum, err, world.Close())
}
