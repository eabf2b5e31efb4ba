package dispatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// maxAnswers is how many helpers in a row may postpone a task before its caller hears of it.
const maxAnswers = 3

var errNothingLeft = errors.New("every job was withdrawn")

// batch is the jobs that share a helper.
type batch struct {
	dispatcher *Dispatcher
	lane       *lane
	// tickets are the jobs without an outcome, in the order of request.Tasks.
	tickets []*ticket
	// replace has the helper replaced.
	replace chan struct{}
	// unmountable are the base paths that the helper does without.
	unmountable map[string]task.Fault
	// missing are the paths at which the kubelet has found no directory.
	missing []string
	// wanted are the base paths that a helper has asked to have made. view is empty until one has asked for the wide one.
	wanted  []string
	view    task.View
	request task.Request
	// direct says how the last answer came.
	direct bool
}

// run gives every ticket its outcome.
func (b *batch) run(ctx context.Context) {
	d := b.dispatcher
	for gaveUp := 0; len(b.tickets) > 0; {
		answer, err := b.askWithoutBadPaths(ctx)
		if errors.Is(err, errNothingLeft) && !errors.Is(err, helperpod.ErrUnknown) {
			return
		}
		if err != nil && gaveUp > 0 && !errors.Is(err, helperpod.ErrUnknown) {
			err = fmt.Errorf("%w; an earlier helper gave up, and %w", err, helperpod.ErrUnknown)
		}
		klog.FromContext(ctx).V(2).Info("Helper ended", "node", b.lane.node, "work", b.lane.work, "tasks", len(b.tickets), "err", err)

		report := b.report(answer, err)
		d.overtake(report, b.tickets)
		for _, observe := range d.observers {
			observe(report)
		}
		b.settle(answer, report, gaveUp+1 < maxAnswers)
		if slices.ContainsFunc(answer.Results, isPostponed) {
			gaveUp++
		}
	}
}

func (b *batch) report(answer task.Answer, err error) Report {
	report := Report{Node: b.lane.node, Work: b.lane.work, Err: withRemedy(err), OnlyShares: b.lane.shares != ""}
	if err == nil {
		report.Disks, report.Direct = b.disks(answer), b.direct
		report.Changed = !b.lane.work.IsReadOnly() && slices.ContainsFunc(answer.Results, func(r task.Result) bool { return r.Done || isPostponed(r) })
	}
	return report
}

// settle finishes the tickets. It keeps those whose tasks need more mounts and, if it may ask again, those that were postponed.
func (b *batch) settle(answer task.Answer, report Report, mayAskAgain bool) {
	d := b.dispatcher
	var again []*ticket
	for i, t := range b.tickets {
		switch {
		case report.Err != nil:
			d.finish(t, Outcome{}, report.Err)
		case answer.Results[i].Done:
			d.finish(t, Outcome{Result: answer.Results[i], Disks: report.Disks}, nil)
		case b.grantMounts(answer.Results[i].Faults):
			again = append(again, t)
		case !isPostponed(answer.Results[i]):
			d.finish(t, Outcome{Result: answer.Results[i]}, b.failure(t, answer.Results[i].Faults))
		case mayAskAgain:
			again = append(again, t)
		default:
			// Not a *FaultError, which would say that the task has failed.
			d.finish(t, Outcome{}, fmt.Errorf("%w: %s", helperpod.ErrUnknown, b.failure(t, answer.Results[i].Faults).Error()))
		}
	}
	b.tickets = again
}

func isPostponed(result task.Result) bool {
	return len(result.Faults) > 0 && result.Faults[0].Cause == task.Postponed
}

func (b *batch) askWithoutBadPaths(ctx context.Context) (task.Answer, error) {
	b.unmountable = b.dispatcher.bad.toSkip(b.lane.node, b.tickets, b.view)
	// What could not be read from above may be a symlink, which the kubelet follows.
	maps.DeleteFunc(b.unmountable, func(path string, _ task.Fault) bool { return slices.Contains(b.wanted, path) })
	answer, err := b.ask(ctx)
	for b.mountAboveMissing(err) || b.leaveOutPathAtFault(err) {
		answer, err = b.ask(ctx)
	}
	if err == nil {
		b.dispatcher.clocks.note(b.lane.node, answer)
		b.dispatcher.bad.note(b.lane.node, b.request, answer)
		b.dispatcher.missing.note(b.lane.node, b.request, answer)
		adviseOnMissingDisks(b.lane.node, answer)
	}
	return answer, err
}

func (b *batch) ask(ctx context.Context) (task.Answer, error) {
	exit, err := b.dispatcher.runner.Run(ctx, helperpod.Job{
		Node:          b.lane.node,
		Pod:           b.pod,
		OnProgress:    func(progress helperpod.Progress) { b.dispatcher.setProgress(b.lane, progress) },
		EventInterval: b.eventInterval(),
		WantLog:       task.AnswerIsInLog,
		MessageInLog:  task.MessageInLastLine,
		Replace:       b.replace,
	})
	if err != nil {
		return task.Answer{}, err
	}
	b.direct = exit.ByShortcut
	answer, err := b.request.DecodeAnswer(exit.Message, exit.Log)
	if err != nil {
		return task.Answer{}, fmt.Errorf("the helper ended with code %d (%s) and %w, so %w", exit.Code, exit.Reason, err, helperpod.ErrUnknown)
	}
	return answer, nil
}

// pod is called anew for each pod, a replacement too, so the checks are always fresh.
func (b *batch) pod(ctx context.Context, node *v1.Node) (*v1.Pod, error) {
	d := b.dispatcher
	critical, err := d.needsCriticalPriority(ctx, lanes[b.lane.work].urgent, node)
	if err != nil {
		return nil, err
	}
	select {
	case <-b.replace: // The checks below are what it asks for.
	default:
	}
	notAfter := d.clocks.now(node.Name).Add(d.CheckLifetime())
	if b.withdrawUnfit(ctx); len(b.tickets) == 0 {
		return nil, errNothingLeft
	}
	b.request = b.newRequest()
	var spared []string
	for i, base := range b.request.Bases {
		b.request.Bases[i].Above = b.above(base)
		if b.isSpared(base) {
			spared = append(spared, base.Path)
		}
	}
	if slices.ContainsFunc(b.tickets, func(t *ticket) bool { return t.Expires }) {
		b.request.NotAfter = notAfter
	}
	pod, err := d.pod(node, b.lane.work, b.request, spared...)
	if err == nil && critical {
		makeCritical(pod)
	}
	return pod, err
}

// withdrawUnfit ends the jobs that fail their check or have no base path left.
func (b *batch) withdrawUnfit(ctx context.Context) {
	problems := make([]error, len(b.tickets))
	var checks sync.WaitGroup
	for i, t := range b.tickets {
		if t.Check != nil && !isStranded(t, b.unmountable) {
			checks.Go(func() { problems[i] = t.Check(ctx) })
		}
	}
	checks.Wait()

	var fit []*ticket
	for i, t := range b.tickets {
		switch {
		case isStranded(t, b.unmountable):
			b.dispatcher.finish(t, Outcome{}, b.failure(t, nil))
		case problems[i] != nil:
			b.dispatcher.withdraw(t, problems[i])
		default:
			fit = append(fit, t)
		}
	}
	b.tickets = fit
}

// leaveOutPathAtFault says whether err blames a base path, so that the batch can go on without it.
func (b *batch) leaveOutPathAtFault(err error) bool {
	var start *helperpod.StartError
	if !errors.As(err, &start) || start.HostPath == "" {
		return false
	}
	path := start.HostPath
	if i := slices.IndexFunc(b.request.Bases, func(base task.Base) bool { return base.Mounted() == path }); i >= 0 {
		path = b.request.Bases[i].Path
	}
	if _, leftOut := b.unmountable[path]; leftOut {
		return false
	}
	fault := task.Fault{Cause: task.DiskError, Base: path, Detail: fmt.Sprintf("%s cannot be mounted into the helper (%s)", path, start.Message)}
	if b.lane.isShare(path) {
		fault = missingShare(path, start.Message)
	}
	b.unmountable[fault.Base] = fault
	b.dispatcher.bad.remember(b.lane.node, fault)
	return true
}

// failure adds, to what the helper found, the task's base paths that it never saw.
func (b *batch) failure(t *ticket, faults []task.Fault) *FaultError {
	for _, path := range t.Task.BasePaths() {
		if fault, leftOut := b.unmountable[path]; leftOut {
			faults = append(slices.DeleteFunc(faults, func(f task.Fault) bool { return f.Base == path }), fault)
		}
	}
	return &FaultError{Faults: faults}
}

func (b *batch) disks(answer task.Answer) map[string]task.Disk {
	disks := map[string]task.Disk{}
	for path, fault := range b.unmountable {
		disks[path] = task.Disk{Fault: &fault, Shared: b.lane.isShare(path)}
	}
	for i, base := range b.request.Bases {
		// A helper that gave up knows only which disks hang.
		if disk := answer.Disks[i]; disk.Fault == nil || disk.Fault.Cause != task.Postponed {
			disk.Shared, disk.FromAbove = base.Shared, base.Above != ""
			disks[base.Path] = disk
		}
	}
	return disks
}
