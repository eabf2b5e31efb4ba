package exchange

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const (
	pollInterval = 250 * time.Millisecond
	// answerTimeout is how long the controller may take to begin. It covers a change of leader.
	answerTimeout = time.Minute
	// editTimeout covers the moment in which a job has deleted a PV, and has yet to make it again.
	editTimeout = 5 * time.Second
	// rememberDone is how long a command that is run again counts as the one that was interrupted.
	rememberDone = time.Hour
)

// Client is the plugin's side of an exchange. The pods are stopped from here, with the rights of the person who asks.
type Client struct {
	Kubernetes kubernetes.Interface
	// Note is told once of each reason why the job waits.
	Note func(string)
}

// Pods returns the pods that must stop for these claims to get other data.
func Pods(ctx context.Context, client kubernetes.Interface, users state.Users) ([]v1.Pod, error) {
	pods, err := users.List(ctx, client)
	return slices.DeleteFunc(pods, func(pod v1.Pod) bool { return pod.Spec.NodeName == "" }), err
}

// StopPods gives each pod its whole grace period. It stops none unless all were shown to the person, or are successors of those.
func StopPods(ctx context.Context, client kubernetes.Interface, pods, shown []v1.Pod) error {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod v1.Pod) bool { return pod.DeletionTimestamp != nil })
	for _, pod := range pods {
		if !slices.ContainsFunc(shown, func(other v1.Pod) bool { return nodefit.MakerOf(&other) == nodefit.MakerOf(&pod) }) {
			return fmt.Errorf("pod %s has come to use the volume since the plan was shown", pod.Name)
		}
	}
	for _, pod := range pods {
		err := client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

// Run makes the request, stops the pods once their PVs are parked, and returns nil when the claims have their new data.
// The outcome then stays on the PV until Forget. After any other end, the request is withdrawn.
func (c Client) Run(ctx context.Context, r Request, shown []v1.Pod) error {
	err := c.edit(ctx, r.Holder(), func(pv *v1.PersistentVolume) error {
		if earlier, _ := RequestOf(pv); earlier != nil && earlier.Outcome == nil {
			return fmt.Errorf("another command is at work on this claim (%s); wait until it has ended, or run that one again", earlier.Pairs[0].Command)
		}
		r.writeTo(pv)
		return nil
	})
	var outcome *Outcome
	if err == nil {
		outcome, err = c.await(ctx, r, func(ctx context.Context) error { return c.stopPodsIfParked(ctx, r, shown) })
	}
	switch {
	case err != nil:
		// A job that misses this is undone too, once it finds that nobody stops the pods.
		_ = c.withdraw(context.WithoutCancel(ctx), r)
		return err
	case outcome.Undone != "":
		c.Forget(ctx, r)
		return fmt.Errorf("nothing was changed: %s", outcome.Undone)
	}
	return nil
}

// Earlier returns the requests that earlier runs of these commands have left on PVs.
func (c Client) Earlier(ctx context.Context, commands ...string) (found []Request, _ error) {
	list, err := c.Kubernetes.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	isAsked := func(pair Pair) bool { return slices.Contains(commands, pair.Command) }
	for _, pv := range list.Items {
		if request, _ := RequestOf(&pv); request != nil && slices.ContainsFunc(request.Pairs, isAsked) {
			found = append(found, *request)
		}
	}
	return found, nil
}

// Resume looks for a request that an interrupted run of the command has left, and sees it to its end.
// It returns the request if that has just been carried out, since doing it twice would bury the data that the first run displaced.
func (c Client) Resume(ctx context.Context, command string) (*Request, error) {
	earlier, err := c.Earlier(ctx, command)
	if err != nil {
		return nil, err
	}
	for _, r := range earlier {
		if r.Outcome == nil {
			c.Note("Waiting for an earlier run of this command to end.")
			if err := c.withdraw(ctx, r); err != nil {
				return nil, err
			}
			if r.Outcome, err = c.await(ctx, r, func(context.Context) error { return nil }); err != nil {
				return nil, err
			}
		}
		if r.Outcome.Undone == "" && time.Since(r.Outcome.At) < rememberDone {
			return &r, nil
		}
	}
	return nil, nil
}

// Forget takes a request whose outcome has been shown off its PV. One that stays does no harm.
func (c Client) Forget(ctx context.Context, r Request) {
	_ = c.edit(context.WithoutCancel(ctx), r.Holder(), func(pv *v1.PersistentVolume) error {
		if found, _ := RequestOf(pv); found != nil && found.ID == r.ID {
			delete(pv.Annotations, names.Exchange)
		}
		return nil
	})
}

func (c Client) withdraw(ctx context.Context, r Request) error {
	return c.edit(ctx, r.Holder(), func(pv *v1.PersistentVolume) error {
		Amend(pv, r.ID, func(r *Request) { r.Withdrawn = true })
		return nil
	})
}

func (c Client) edit(ctx context.Context, name string, change func(*v1.PersistentVolume) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*editTimeout)
	defer cancel()
	volumes := c.Kubernetes.CoreV1().PersistentVolumes()
	isPassing := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }
	return retry.OnError(wait.Backoff{Duration: pollInterval, Steps: int(editTimeout / pollInterval)}, isPassing, func() error {
		pv, err := volumes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := change(pv); err != nil {
			return err
		}
		_, err = volumes.Update(ctx, pv, metav1.UpdateOptions{})
		return err
	})
}

var errNoAnswer = errors.New("the controller has not answered; it must be running, and no older than this plugin: see kubectl anynode check")

// await calls meanwhile for as long as the job holds the PV.
func (c Client) await(ctx context.Context, r Request, meanwhile func(context.Context) error) (outcome *Outcome, _ error) {
	lastSign, tell := time.Now(), c.tellerOfWaits(r)
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		pv, err := c.Kubernetes.CoreV1().PersistentVolumes().Get(ctx, r.Holder(), metav1.GetOptions{})
		// The PV is missing while it is replaced, and a long restore must outlast a restart of the API server.
		if err == nil {
			found, _ := RequestOf(pv)
			if found == nil || found.ID != r.ID {
				return false, fmt.Errorf("somebody has taken the request off PV %s", pv.Name)
			}
			if outcome = found.Outcome; outcome != nil {
				return true, nil
			}
			if pv.Annotations[names.Moving] == r.ID {
				lastSign = time.Now()
				tell(ctx)
				return false, meanwhile(ctx)
			}
		}
		if time.Since(lastSign) > answerTimeout {
			return false, cmp.Or(err, errNoAnswer)
		}
		return false, nil
	})
	return outcome, err
}

// stopPodsIfParked reads the pods first. If every PV is still parked afterwards, none of them has the new data.
func (c Client) stopPodsIfParked(ctx context.Context, r Request, shown []v1.Pod) error {
	if _, areParked := c.parkedAt(ctx, r); !areParked {
		return nil
	}
	pods, err := Pods(ctx, c.Kubernetes, state.Users{Namespace: r.Namespace, Claims: r.Claims()})
	parkedAt, areParked := c.parkedAt(ctx, r)
	if err != nil || !areParked {
		return err
	}
	pods = slices.DeleteFunc(pods, func(pod v1.Pod) bool { return move.IsPinnedSuccessor(&pod, parkedAt) })
	return StopPods(ctx, c.Kubernetes, pods, shown)
}

func (c Client) parkedAt(ctx context.Context, r Request) (at time.Time, areParked bool) {
	for _, pair := range r.Pairs {
		pv, err := c.Kubernetes.CoreV1().PersistentVolumes().Get(ctx, pair.Volume, metav1.GetOptions{})
		if err != nil || !volume.IsParked(pv) {
			return at, false
		}
		at = pv.CreationTimestamp.Time
	}
	return at, true
}

// tellerOfWaits passes on the first claim's new events. Without the right to read them, the wait only lacks its reasons.
func (c Client) tellerOfWaits(r Request) func(context.Context) {
	const every = 2 * time.Second
	start, told := time.Now().Truncate(time.Second), sets.New[string]()
	next := start.Add(every)
	selector := fields.Set{"involvedObject.uid": string(r.Pairs[0].ClaimUID), "reason": names.ReasonExchangeWaiting}.String()
	return func(ctx context.Context) {
		if time.Now().Before(next) {
			return
		}
		next = time.Now().Add(every)
		events, err := c.Kubernetes.CoreV1().Events(r.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector})
		if err != nil {
			return
		}
		for _, event := range events.Items {
			if !event.LastTimestamp.Time.Before(start) && !told.Has(event.Message) {
				told.Insert(event.Message)
				c.Note(event.Message)
			}
		}
	}
}
