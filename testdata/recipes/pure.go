// A leaf, a small frame and a large one. The runtime supplies every other kind of function.
package main

//go:noinline
func leaf(x int) int { return x + 1 }

//go:noinline
func small(x int) int { return leaf(x) + leaf(x+1) }

//go:noinline
func large(x int) int {
	var buffer [10000]int
	buffer[x] = small(x)
	return buffer[x/2]
}

func main() { println(large(1)) }
