package main

import "golang.org/x/sys/cpu"

func spinAVX2(rounds int)
func spinAVX512(rounds int)

// peakLoop returns a loop of 12 independent multiply-adds, and the operations in
// one round of it.
func peakLoop() (spin func(int), flops int) {
	switch {
	case cpu.X86.HasAVX512F:
		return spinAVX512, 12 * 16 * 2
	case cpu.X86.HasAVX2 && cpu.X86.HasFMA:
		return spinAVX2, 12 * 8 * 2
	}
	return nil, 0
}
