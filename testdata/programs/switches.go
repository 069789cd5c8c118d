// switches SCENE: prints "ready", and then keeps a goroutine on its thread's system stack.
package main

// static volatile long count;
// __attribute__((noinline)) void in_c(void) { for (int i = 0; i < 100000; i++) count++; }
import "C"

import (
	"os"
	"runtime"
)

//go:noinline
func deep(n int) int {
	var pad [64]int
	pad[n&63] = n
	if n == 0 {
		return 0
	}
	return deep(n-1) + pad[(n+1)&63]
}

//go:noinline
func grower(done chan int) { done <- deep(200) }

//go:noinline
func callC() { C.in_c() }

//go:noinline
func readStats(stats *runtime.MemStats) { runtime.ReadMemStats(stats) }

func main() {
	var stats runtime.MemStats
	done := make(chan int)
	os.Stdout.WriteString("ready\n")
	for {
		switch os.Args[1] {
		case "morestack":
			go grower(done)
			<-done
		case "systemstack":
			readStats(&stats)
		case "cgocall":
			callC()
		}
	}
}
