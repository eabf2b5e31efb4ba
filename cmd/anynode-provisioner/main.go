// Command anynode-provisioner is anynode's controller.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner"
	"github.com/anynode-storage/anynode/provisioner/selftest"
)

const (
	program = "anynode-provisioner"
	usage   = `anynode-provisioner makes local volumes on any node, tainted or not.

It serves the StorageClasses whose provisioner is local.anynode.io. To make or
remove a volume's directory it runs a short-lived helper pod, which is pinned to
the node and tolerates exactly that node's taints. Whatever goes wrong shows as
an event on the claim or the PV, and is retried until it is mended.

The Helm chart runs it in the cluster. To run it from outside:

  anynode-provisioner --kubeconfig ~/.kube/config --namespace anynode-system --helper-image IMAGE

Flags:
`
)

// version is set by the linker.
var version = "devel"

func main() {
	// Nearly all of the heap is caches that stay, so Go's default would double the memory for little gain.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	err := run(ctx, os.Args[1:], os.Stdout)
	klog.Flush()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout io.Writer) error {
	if len(args) > 0 && args[0] == "selftest" {
		return selftest.Run(ctx, args[1:], stdout)
	}
	var api apiOptions
	var options provisioner.Options
	flags := pflag.NewFlagSet(program, pflag.ContinueOnError)
	flags.SortFlags = false
	api.addFlags(flags)
	options.AddFlags(flags)
	addVerbosity(flags)
	showVersion := flags.Bool("version", false, "Print the version and exit.")
	showHelp := flags.BoolP("help", "h", false, "Print this text and exit.")

	switch err := flags.Parse(args); {
	case err != nil:
		return fmt.Errorf("%w; see --help", err)
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; see --help", flags.Arg(0))
	case *showHelp:
		_, err := fmt.Fprint(stdout, usage, flags.FlagUsagesWrapped(110))
		return err
	case *showVersion:
		_, err := fmt.Fprintln(stdout, program, version)
		return err
	}
	if err := options.Validate(); err != nil {
		return err
	}
	cluster, err := api.connect()
	if err != nil {
		return err
	}
	klog.InfoS("Starting", "version", version)
	return provisioner.Run(ctx, cluster.client, cluster.snapshots, cluster.namespace, options)
}

// addVerbosity takes the one flag of klog's dozen that is of use in a container.
func addVerbosity(flags *pflag.FlagSet) {
	klogFlags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(klogFlags)
	verbosity := klogFlags.Lookup("v")
	verbosity.Usage = "Log `LEVEL`: 2 adds a line for each helper."
	flags.AddGoFlag(verbosity)
}
