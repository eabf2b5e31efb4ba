// Package direct receives helpers' answers over the pod network, most of a second
// before the kubelet reports them. That is in time for the scheduler's first look at a claim.
//
// Each helper gets a token of its own, good for one answer. It is in a Secret and
// not in the pod, because many programs may read pods.
package direct

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// Port is the UDP port that answers are sent to.
const Port = 8081

const secretKey = "token"

// Receiver is a helperpod.Shortcut.
type Receiver struct {
	secrets corev1.SecretInterface
	conn    *net.UDPConn

	mu       sync.Mutex
	expected map[task.TokenID]expectation
}

type expectation struct {
	token   task.Token
	message chan<- string
}

// Listen receives answers at an address that pods can reach, until ctx ends.
func Listen(ctx context.Context, address netip.AddrPort, secrets corev1.SecretInterface) (*Receiver, error) {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
	if err != nil {
		return nil, fmt.Errorf("cannot listen for helpers' answers: %w", err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	r := &Receiver{secrets: secrets, conn: conn, expected: map[task.TokenID]expectation{}}
	go r.receive(klog.FromContext(ctx))
	return r, nil
}

// Prepare tells a helper where to send its answer, and where its token will be.
func (r *Receiver) Prepare(pod *v1.Pod) {
	token := &v1.SecretKeySelector{LocalObjectReference: v1.LocalObjectReference{Name: pod.Name}, Key: secretKey, Optional: new(true)}
	container := &pod.Spec.Containers[0]
	container.Env = append(container.Env,
		v1.EnvVar{Name: task.AddressVariable, Value: r.conn.LocalAddr().String()},
		v1.EnvVar{Name: task.TokenVariable, ValueFrom: &v1.EnvVarSource{SecretKeyRef: token}})
}

// Await issues the helper's token, which counts until ctx ends.
func (r *Receiver) Await(ctx context.Context, pod *v1.Pod) <-chan string {
	token, message := task.NewToken(), make(chan string, 1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expected[token.ID] = expectation{token, message}
	context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.expected, token.ID)
	})
	go r.issue(ctx, token, pod)
	return message
}

// issue creates the Secret after the pod, so that the pod can own it and it is garbage-collected with the pod.
// The kubelet needs it a few tenths of a second later, and starts the helper without a token if it is missing.
func (r *Receiver) issue(ctx context.Context, token task.Token, pod *v1.Pod) {
	_, err := r.secrets.Create(ctx, &v1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:            pod.Name,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
		},
		Immutable: new(true),
		Data:      map[string][]byte{secretKey: []byte(token.Encode())},
	}, metav1.CreateOptions{})
	if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot issue a token, so the helper will answer through the kubelet", "pod", klog.KObj(pod))
	}
}

func (r *Receiver) receive(logger klog.Logger) {
	buffer := make([]byte, task.MaxDatagramBytes)
	for {
		n, err := r.conn.Read(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			logger.Error(err, "Stopped listening, so helpers will answer through the kubelet")
			return
		}
		r.deliver(buffer[:n])
	}
}

// deliver silently drops a datagram that it cannot authenticate. Any pod can send to the port, and could flood the log.
func (r *Receiver) deliver(datagram []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	waiting, isExpected := r.expected[task.IDOf(datagram)]
	if !isExpected {
		return
	}
	if message, ok := waiting.token.Open(datagram); ok {
		delete(r.expected, waiting.token.ID)
		waiting.message <- message
	}
}
