package plugin

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/release"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
)

func (s *session) releaseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "release CLAIM...",
		Short: "Give up a claim whose node is gone for good",
		Long: `Delete a claim whose node is gone for good, and the pods that wait for it, so
that their StatefulSet can start elsewhere with an empty volume.

The node must be deleted, or be down and tainted node.kubernetes.io/out-of-service.`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: s.completeFrom(claimNames),
		RunE:              s.release,
	}
	s.addConsent(command)
	return command
}

func (s *session) release(command *cobra.Command, claims []string) error {
	if err := s.connect(); err != nil {
		return err
	}
	for i, typed := range claims {
		claims[i] = strings.TrimPrefix(strings.TrimPrefix(typed, "pvc/"), "persistentvolumeclaim/")
	}
	var releases []release.Release
	for _, name := range slices.Compact(slices.Sorted(slices.Values(claims))) {
		r, err := release.Plan(command.Context(), s.client, s.namespace, name)
		if err != nil {
			return err
		}
		releases = append(releases, r)
	}
	for _, r := range releases {
		s.showLoss(r)
	}
	if given, err := s.consent(command, "Give up the data?"); !given {
		return err
	}
	_, end := s.Progress("Releasing", 1)
	err := release.Do(command.Context(), s.client, releases...)
	end()
	if err != nil {
		return err
	}
	for _, r := range releases {
		s.Line(console.Plain, "Released claim %s.", r.Claim.Name)
	}
	return nil
}

func (s *session) showLoss(r release.Release) {
	pv := r.Volume
	s.Line(console.Plain, "This deletes claim %s/%s (%s), and gives up %s on the node that had %s.",
		r.Claim.Namespace, r.Claim.Name, pv.Spec.Capacity.Storage(), volume.PathOf(pv), volume.DescribeAffinity(pv.Spec.NodeAffinity))
	for _, pod := range r.Pods {
		s.Line(console.Plain, "  Pod %s is deleted too%s.", pod.Name, when(metav1.GetControllerOf(&pod) == nil, ", and nothing makes it again"))
		for _, v := range pod.Spec.Volumes {
			if v.Ephemeral != nil {
				s.Line(console.Plain, "    Its ephemeral claim %s goes with it.", ephemeral.VolumeClaimName(&pod, &v))
			}
		}
	}
	if pv.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimRetain {
		s.Line(console.Plain, "  PV %s stays, since its reclaim policy is Retain.", pv.Name)
	} else {
		s.Line(console.Plain, "  If the node returns while PV %s exists, the data is deleted.", pv.Name)
	}
}
