// orders MS: handles orders for that much CPU time. Most of it goes to an inlined function.
package main

import (
	"os"
	"strconv"
	"syscall"
)

type order struct {
	text  [4096]byte
	price int64
}

func (o *order) checksum() uint32 {
	sum := uint32(1)
	for i := 0; i < len(o.text); i++ {
		sum = (sum*31 + uint32(o.text[i])) % 65521 // slow
	}
	return sum
}

func charge(o *order) int64 {
	return o.price + int64(o.checksum()&1) // calls checksum
}

//go:noinline
func handle(o *order) int64 {
	return charge(o) + 1 // calls charge
}

func main() {
	var usage syscall.Rusage
	var o order
	ms, _ := strconv.ParseInt(os.Args[1], 10, 64)
	for usage.Utime.Nano()/1e6 < ms {
		for i := 0; i < 100; i++ {
			o.price = handle(&o)
		}
		syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
}
