package plugin

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/undelete"
)

func (s *session) undeleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "undelete (CLAIM | VOLUME)...",
		Short: "Make a deleted claim again, with its data",
		Long: `Make a deleted claim again, with its labels, size and data. Its volume must have
been kept, by the class's keepDeleted or by the reclaim policy Retain.

If a new claim has taken the name, its pods are stopped and the two are swapped.
The newer volume is kept too. Name all the claims of a pod at once.`,
		Example:           "  kubectl anynode undelete data-db-0 wal-db-0 -n shop",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              s.undelete,
	}
	s.addConsent(command)
	return command
}

func (s *session) undelete(command *cobra.Command, args []string) error {
	ctx := command.Context()
	if err := s.connect(); err != nil {
		return err
	}
	var handovers []undelete.Handover
	for _, typed := range slices.Compact(slices.Sorted(slices.Values(args))) {
		pv, err := undelete.Find(ctx, s.client, s.namespace, typed)
		if err != nil {
			return err
		}
		h, err := undelete.Plan(ctx, s.client, pv)
		if err != nil {
			return err
		}
		name := cache.MetaObjectToName(h.Claim)
		if slices.ContainsFunc(handovers, func(other undelete.Handover) bool { return cache.MetaObjectToName(other.Claim) == name }) {
			return fmt.Errorf("claim %s is meant twice, and can have only one volume", name)
		}
		handovers = append(handovers, h)
		s.Line(console.Plain, "Claim %s gets PV %s back (%s): %s on the node with %s.",
			name, pv.Name, pv.Spec.Capacity.Storage(), volume.PathOf(pv), volume.DescribeAffinity(pv.Spec.NodeAffinity))
		s.showDisplaced(h)
	}
	// Where nothing is stopped or replaced, there is nothing to ask.
	if s.dryRun || slices.ContainsFunc(handovers, func(h undelete.Handover) bool { return h.Displaced != nil }) {
		if given, err := s.consent(command, "Swap the volumes?"); !given {
			return err
		}
	}
	return s.give(command, handovers...)
}

func (s *session) showDisplaced(h undelete.Handover) {
	if h.Displaced == nil {
		return
	}
	s.Line(console.Plain, "  The claim that has this name now is replaced. Its PV %s stays, with its data, until you remove it.", h.DisplacedVolume.Name)
	for _, pod := range h.Pods {
		s.Line(console.Plain, "  Pod %s is deleted%s.", pod.Name, when(metav1.GetControllerOf(&pod) == nil, ", and nothing makes it again"))
	}
}

func (s *session) give(command *cobra.Command, handovers ...undelete.Handover) error {
	_, end := s.Progress("Waiting for the claim to bind", 1)
	err := undelete.Give(command.Context(), s.client, handovers...)
	end()
	if err != nil {
		return err
	}
	for _, h := range handovers {
		s.Line(console.Plain, "Claim %s is bound to PV %s.", h.Claim.Name, h.Volume.Name)
	}
	return nil
}

// purgeKept removes the kept volume that the text means. Found is false if it means none.
func (s *session) purgeKept(command *cobra.Command, typed string) (found bool, err error) {
	if err := s.connect(); err != nil {
		return false, err
	}
	candidates, err := undelete.Candidates(command.Context(), s.client, s.namespace, typed)
	candidates = slices.DeleteFunc(candidates, func(pv v1.PersistentVolume) bool { return !kept.Waits(&pv) })
	// --node picks among orphans, of which one may share its name or path with a kept volume.
	if err != nil || len(candidates) == 0 || len(s.nodes) > 0 {
		return false, err
	}
	pv, err := undelete.Only(candidates, typed)
	if err != nil {
		return true, err
	}
	until, expires := kept.Until(pv)
	s.Line(console.Plain, "This removes %s on the node with %s, for good.\nIt is PV %s of the deleted claim %s/%s%s.",
		volume.PathOf(pv), volume.DescribeAffinity(pv.Spec.NodeAffinity), pv.Name, pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name,
		when(expires, ", and would be kept until "+until.Format(time.RFC3339)))
	if given, err := s.consent(command, "Remove it?"); !given {
		return true, err
	}
	_, end := s.Progress("Removing", 1)
	err = undelete.Purge(command.Context(), s.client, pv)
	end()
	if err == nil {
		s.Line(console.Plain, "Removed.")
	}
	return true, err
}
