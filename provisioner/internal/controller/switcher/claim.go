package switcher

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
)

// liveClaim returns nil if the volume's claim is gone.
func (s *Switch) liveClaim(ctx context.Context, v Volume) (*v1.PersistentVolumeClaim, error) {
	claim, err := s.cluster().Client.CoreV1().PersistentVolumeClaims(v.Claim.Namespace).Get(ctx, v.Claim.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read claim %s: %w", v.Claim.Name, err)
	case claim.UID != v.Claim.UID:
		return nil, nil
	}
	return claim, nil
}

func (s *Switch) selectNode(ctx context.Context, v Volume, node string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		claim, err := s.liveClaim(ctx, v)
		if claim == nil {
			return err
		}
		return selectNode(ctx, s.cluster(), claim, node)
	})
}

func (s *Switch) rebindClaims(ctx context.Context) {
	_ = loop.Each(s.Volumes, func(_ int, v Volume) error {
		s.cluster().Rebind(ctx, v.Claim, v.PV.Name)
		return nil
	})
}
