package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
)

var stepTime = regexp.MustCompile(`([0-9.]+) ms a step`)

// compareRanks times examples/distributed on one rank and on two, of one thread each.
func compareRanks(program string) error {
	var times [2][]float64
	for range max(*rounds, 1) {
		for i := range times {
			cmd := exec.Command("mpirun", "-n", fmt.Sprint(i+1), program, "-threads", "1", "-hidden", "1024", "-batch", "1792", "-steps", "150")
			cmd.Stderr = os.Stderr
			out, err := cmd.Output()
			if err != nil {
				return fmt.Errorf("%v: %w\n%s", cmd, err, out)
			}
			for _, found := range stepTime.FindAllSubmatch(out, -1) {
				ms, err := strconv.ParseFloat(string(found[1]), 64)
				if err != nil {
					return err
				}
				times[i] = append(times[i], ms)
			}
			if times[i] == nil {
				return fmt.Errorf("%v printed no time:\n%s", cmd, out)
			}
		}
	}
	one, two := slices.Min(times[0]), slices.Min(times[1])
	var t table
	t.add("one rank", "two ranks", "ratio", "target")
	t.add(number(one), number(two), number(one/two), number(1.7))
	return t.print("ms a step of 1,792 rows through 1.1 million parameters, the least mean of 50")
}
