//go:build linux

// Command files measures the helper's copy and delete beside cp and rm, and the passes of a move.
// It needs no cluster. docs/reference/performance.md describes the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "files:", err)
		os.Exit(1)
	}
}

func run() error {
	if base := os.Getenv(baseVariable); base != "" {
		return actAsHelper(base, os.Args[1])
	}
	parent := flag.String("dir", ".cache/bench", "A directory on the filesystem to measure.")
	samples := flag.Int("samples", 5, "Samples of each time. Zero measures no times.")
	files := flag.Int("files", 100_000, "Files of 4 KiB in the timed tree.")
	mebibytes := flag.Int("mib", 2048, "Size of the large file.")
	many := flag.Int("memory-files", 1_000_000, "Files in the tree whose move is measured for memory. Zero measures no memory.")
	flag.Parse()

	if err := os.MkdirAll(*parent, 0o755); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(*parent, "files-")
	if err != nil {
		return err
	}
	if *samples > 0 {
		err = measureTimes(node(dir+"/times"), *samples, *files, *mebibytes)
	}
	if *mebibytes > 0 && err == nil {
		err = measurePasses(node(dir+"/from"), node(dir+"/to"), *mebibytes)
	}
	if *many > 0 && err == nil {
		err = measureMemory(node(dir+"/from"), node(dir+"/to"), *many)
	}
	return errors.Join(err, os.RemoveAll(dir))
}
