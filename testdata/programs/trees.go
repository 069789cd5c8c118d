// trees MS: goroutines that grow their stacks and keep the collector busy, for that much CPU time.
package main

import (
	"os"
	"strconv"
	"sync"
	"syscall"
)

type tree struct{ left, right *tree }

func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

func cpuMs() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return (usage.Utime.Nano() + usage.Stime.Nano()) / 1e6
}

func main() {
	ms, _ := strconv.ParseInt(os.Args[1], 10, 64)
	for cpuMs() < ms {
		var all sync.WaitGroup
		for i := 0; i < 4; i++ {
			all.Add(1)
			go func() {
				grow(15)
				all.Done()
			}()
		}
		all.Wait()
	}
}
