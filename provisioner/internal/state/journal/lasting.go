package journal

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// Lasting returns the ids of the jobs that have a journal, of whatever kind, and be it readable or not.
func Lasting(ctx context.Context, client kubernetes.Interface, namespace string) (sets.Set[string], error) {
	list, err := client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: names.JournalLabel})
	if err != nil {
		return nil, fmt.Errorf("list the journals of moves and other jobs: %w", err)
	}
	ids := sets.New[string]()
	for _, stored := range list.Items {
		ofItsKind := Journal[struct{}]{kind: stored.Labels[names.JournalLabel]}
		ids.Insert(strings.TrimPrefix(stored.Name, ofItsKind.Name("")))
	}
	return ids, nil
}
