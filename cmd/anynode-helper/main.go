//go:build linux

// Command anynode-helper does one batch of tasks on a node's disks.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/anynode-storage/anynode/helperpod/disk"
	"github.com/anynode-storage/anynode/helperpod/task"
)

const usage = `Usage: anynode-helper REQUEST

Creates, resizes, clones, deletes and lists volumes on this node. anynode starts
it in a pod, with each base path mounted at /base/N; it is not meant to be run by hand.

REQUEST is a batch of tasks in JSON. The answer goes to standard output and to
/dev/termination-log. The exit status is 0 if there is an answer, even one that
says that every task failed.

  --watchdog REQUEST   thaw the pods that the helper of this request leaves paused
  --help               show this text
  --version            show the version`

var version = "dev"

func main() {
	os.Exit(run(os.Args[1:], "/dev/termination-log", os.Stdout, os.Stderr))
}

func run(args []string, messagePath string, stdout, stderr io.Writer) int {
	var err error
	switch {
	case len(args) == 2 && args[0] == task.WatchdogFlag:
		err = watch(args[1])
	case len(args) != 1:
		err = fmt.Errorf("got %d arguments, and takes one; see --help", len(args))
	case args[0] == "--help" || args[0] == "-h":
		_, err = fmt.Fprintln(stdout, usage)
	case args[0] == "--version":
		_, err = fmt.Fprintln(stdout, "anynode-helper", version)
	default:
		err = answer(args[0], messagePath, stdout, stderr)
	}
	if err == nil {
		return 0
	}
	text := "anynode-helper: " + err.Error()
	_, _ = fmt.Fprintln(stderr, text)
	_ = writeMessage(messagePath, text)
	return 1
}

// watch works until the pod is deleted.
func watch(argument string) error {
	request, err := task.DecodeRequest(argument)
	if err != nil {
		return err
	}
	running, stopListening := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stopListening()
	return disk.Watchdog(request, disk.Options{Stop: running.Done()})
}

// answer writes nothing until the tasks are done: on a full system disk, it
// is a delete that makes the room for its own answer.
func answer(argument, messagePath string, stdout, stderr io.Writer) error {
	request, err := task.DecodeRequest(argument)
	if err != nil {
		return err
	}
	running, stopListening := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stopListening()
	giveUp := func(answer task.Answer) {
		if running.Err() != nil || send(answer, messagePath, stdout, stderr) != nil {
			os.Exit(1)
		}
		os.Exit(0)
	}
	options := disk.Options{Stop: running.Done(), GiveUp: giveUp, CopyKey: os.Getenv(task.KeyVariable), Log: stdout}
	return send(disk.Run(request, options), messagePath, stdout, stderr)
}

func send(answer task.Answer, messagePath string, stdout, stderr io.Writer) error {
	message, logLine, err := answer.Encode()
	if err != nil {
		return err
	}
	if err := sendDirect(message, os.Getenv(task.AddressVariable), os.Getenv(task.TokenVariable)); err != nil {
		_, _ = fmt.Fprintln(stderr, "anynode-helper: cannot answer the controller directly:", err)
	}
	if _, err := fmt.Fprintf(stdout, "%s\n%s", logLine, task.LastLine(message)); err != nil && task.AnswerIsInLog(message) {
		return fmt.Errorf("log the answer: %w", err)
	}
	return writeMessage(messagePath, message)
}

// writeMessage does not make the file, which the kubelet provides.
func writeMessage(path, message string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return fmt.Errorf("write the termination message: %w", err)
	}
	_, err = file.WriteString(message)
	return errors.Join(err, file.Close())
}
