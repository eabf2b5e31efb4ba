package scale

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"
)

const patience = 5 * time.Minute

// process is a program that runs for a while, with its output in a file.
type process struct {
	command *exec.Cmd
	logPath string
	ended   chan struct{}
}

// start runs a program, and returns as soon as it is ready.
func start(ctx context.Context, dir string, ready func(context.Context) bool, program string, args ...string) (*process, error) {
	p := &process{command: exec.Command(program, args...), logPath: filepath.Join(dir, filepath.Base(program)+".log"), ended: make(chan struct{})}
	output, err := os.Create(p.logPath)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	p.command.Stdout, p.command.Stderr = output, output
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.ended)
		_ = p.command.Wait()
	}()
	err = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		select {
		case <-p.ended:
			return false, errors.New("it ended before it was ready")
		default:
			return ready(ctx), nil
		}
	})
	if err != nil {
		p.stop()
		return nil, p.explain(fmt.Errorf("start %s: %w", program, err))
	}
	return p, nil
}

// stop does nothing to a nil process.
func (p *process) stop() {
	if p != nil {
		_ = p.command.Process.Signal(syscall.SIGTERM)
		<-p.ended
	}
}

// explain adds the end of the program's output to an error.
func (p *process) explain(err error) error {
	if err == nil {
		return nil
	}
	output, _ := os.ReadFile(p.logPath)
	return fmt.Errorf("%w\n%s ends with:\n%s", err, filepath.Base(p.logPath), output[max(0, len(output)-2000):])
}

func (p *process) memory() (Memory, error) {
	proc, err := procfs.NewProc(p.command.Process.Pid)
	if err != nil {
		return Memory{}, err
	}
	status, err := proc.NewStatus()
	mib := func(bytes uint64) float64 { return float64(bytes*10>>20) / 10 }
	return Memory{Resident: mib(status.VmRSS), Anonymous: mib(status.RssAnon), PeakResident: mib(status.VmHWM)}, err
}

// freeAddress returns an address on the loopback interface that nothing listens on.
func freeAddress() (*net.TCPAddr, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return listener.Addr().(*net.TCPAddr), listener.Close()
}
