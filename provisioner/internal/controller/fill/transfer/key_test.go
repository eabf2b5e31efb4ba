package transfer

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func TestPassThatLosesTheRaceToMakeTheKeyUsesTheWinners(t *testing.T) {
	client := fake.NewClientset()
	client.PrependReactor("create", "configmaps", func(clienttesting.Action) (bool, runtime.Object, error) {
		winner := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "anynode", Name: keyOwnerName("job"), UID: "winner"}}
		return false, nil, client.Tracker().Add(winner)
	})
	name, err := (&Runner{Client: client, Namespace: "anynode"}).ensureKey(t.Context(), "job")
	if name != "anynode-key-winner" || err != nil {
		t.Errorf("got %q, %v", name, err)
	}
}
