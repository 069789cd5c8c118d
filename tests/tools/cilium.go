// Loads a BPF object with cilium/ebpf, and pins its programs and own maps for consumer.c:
//
//	cilium OBJECT PIN_DIR FOLDER [BTF]
//
// Debian 12's cilium/ebpf cannot parse the BTF of Linux 6.0 or later. BTF names a file with
// just the kernel's types that the object uses, from `bpftool gen min_core_btf`.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
)

func check(err error) {
	if err != nil {
		log.Fatalf("%+v", err)
	}
}

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: cilium OBJECT PIN_DIR FOLDER [BTF]")
	}
	spec, err := ebpf.LoadCollectionSpec(os.Args[1])
	check(err)
	options := ebpf.CollectionOptions{Maps: ebpf.MapOptions{PinPath: os.Args[2]}}
	if len(os.Args) > 4 {
		options.Programs.KernelTypes, err = btf.LoadSpec(os.Args[4])
		check(err)
	}
	loaded, err := ebpf.NewCollectionWithOptions(spec, options)
	check(err)
	check(os.Mkdir(os.Args[3], 0o700))
	for name, program := range loaded.Programs {
		check(program.Pin(filepath.Join(os.Args[3], name)))
	}
	for _, name := range []string{"records", "filters"} {
		check(loaded.Maps[name].Pin(filepath.Join(os.Args[3], name)))
	}
}
