package direct

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// helper is a pod's view of the shortcut.
type helper struct {
	pod      *v1.Pod
	secret   *v1.Secret
	token    task.Token
	messages <-chan string
}

// listen returns a receiver on the loopback interface, and a way to send to it in order.
func listen(t *testing.T) (*Receiver, func(datagram []byte)) {
	r, err := Listen(t.Context(), netip.MustParseAddrPort("127.0.0.1:0"), fake.NewClientset().CoreV1().Secrets("helpers"))
	if err != nil {
		t.Fatal(err)
	}
	conn, err := net.Dial("udp", r.conn.LocalAddr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return r, func(datagram []byte) {
		if _, err := conn.Write(datagram); err != nil {
			t.Fatal(err)
		}
	}
}

func start(ctx context.Context, t *testing.T, r *Receiver, name string) (h helper) {
	h.pod = &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name)}, Spec: v1.PodSpec{Containers: make([]v1.Container, 1)}}
	r.Prepare(h.pod)
	h.messages = r.Await(ctx, h.pod)
	source := h.pod.Spec.Containers[0].Env[1].ValueFrom.SecretKeyRef
	eventually(t, func() bool {
		var err error
		h.secret, err = r.secrets.Get(ctx, source.Name, metav1.GetOptions{})
		return err == nil
	})
	var err error
	if h.token, err = task.DecodeToken(string(h.secret.Data[source.Key])); err != nil {
		t.Fatal(err)
	}
	return h
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	if err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) { return holds(), nil }); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyTheHelpersOwnFirstAnswerCounts(t *testing.T) {
	r, send := listen(t)
	victim, other := start(t.Context(), t, r, "victim"), start(t.Context(), t, r, "other")

	id := victim.token.ID[:]
	altered := victim.token.Seal("altered")
	altered[len(altered)-1] ^= 1
	for _, forgery := range [][]byte{
		{}, id, slices.Concat(id, []byte("in the clear")), altered,
		slices.Concat(id, other.token.Seal("another's key")[len(id):]),
		task.Token{}.Seal("no key"),
	} {
		send(forgery)
	}
	send(victim.token.Seal("genuine"))
	send(victim.token.Seal("second"))
	send(other.token.Seal("last"))

	eventually(t, func() bool { return len(other.messages) > 0 })
	if got := <-victim.messages; got != "genuine" || len(victim.messages) > 0 {
		t.Errorf("got %q, and %d more", got, len(victim.messages))
	}
}

func TestTokenIsNotInThePodAndGoesWithIt(t *testing.T) {
	r, _ := listen(t)
	ctx, giveUp := context.WithCancel(t.Context())
	h := start(ctx, t, r, "helper")
	if strings.Contains(h.pod.String(), h.token.Encode()) {
		t.Error("whoever reads pods can read the token")
	}
	if owners := h.secret.OwnerReferences; len(owners) != 1 || owners[0].UID != h.pod.UID {
		t.Errorf("the Secret's owners are %v", owners)
	}
	giveUp()
	eventually(t, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.expected) == 0
	})
}
