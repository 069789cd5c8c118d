// Go that calls C, so that the file has an .eh_frame which covers little of it.
package main

// __attribute__((noinline)) int in_c(int x) { return x + 1; }
import "C"

//go:noinline
func leaf(x int) int { return x + 1 }

func main() { println(leaf(int(C.in_c(1)))) }
