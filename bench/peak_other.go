//go:build !amd64

package main

func peakLoop() (spin func(int), flops int) { return nil, 0 }
