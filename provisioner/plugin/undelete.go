package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/undelete"
)

func (s *session) undeleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "undelete (CLAIM | VOLUME)...",
		Short: "Make a deleted claim again, with its data",
		Long: `Make a deleted claim again as it was, with its data. Its volume must have been kept,
by the class's keepDeleted or by the reclaim policy Retain, or the claim must still be Terminating.

If a new claim has taken the name, its pods are stopped and it gets the data.
The newer data is kept too. Name all the claims of a pod at once.`,
		Example:           "  kubectl anynode undelete data-db-0 wal-db-0 -n shop",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              s.undelete,
	}
	s.addConsent(command)
	return command
}

// askedUndelete is a plan, with the command that asks for it alone.
type askedUndelete struct {
	undelete.Undelete
	command string
}

func (s *session) undeleteOf(name string) string {
	return fmt.Sprintf("undelete %s -n %s", undelete.Name(name), s.namespace)
}

func (s *session) undeletesOf(names []string) []string {
	commands := make([]string, len(names))
	for i, name := range names {
		commands[i] = s.undeleteOf(name)
	}
	return commands
}

func (s *session) undelete(command *cobra.Command, args []string) error {
	ctx := command.Context()
	if err := s.connect(); err != nil {
		return err
	}
	args = slices.Compact(slices.Sorted(slices.Values(args)))
	hasRetained, err := s.retainTerminating(ctx, args)
	if err != nil {
		return err
	}
	left, done, err := s.resumeUndeletes(ctx, args)
	if err != nil {
		return err
	}
	// The requests stay on their PVs while the command may yet fail, so that another run does not swap them back.
	plans, err := s.planUndeletes(ctx, left)
	if err != nil && s.missedEarlierRun(ctx, s.undeletesOf(left)...) {
		return s.undelete(command, args)
	} else if err != nil {
		return err
	}
	// Where nothing is stopped or replaced, there is nothing to ask.
	if s.dryRun && len(plans) > 0 || slices.ContainsFunc(plans, func(u askedUndelete) bool { return u.IsExchange() || len(u.Pods) > 0 }) {
		switch given, err := s.consent(command, "Go on?"); {
		case hasRetained && errors.Is(err, console.ErrNotConfirmed):
			return errors.New("not confirmed, so no pod was stopped and the claim stays Terminating; its PV stays kept; to go on, answer y, or pass --yes")
		case !given:
			return err
		}
	}
	// A pod cannot start while one of its claims is missing, so with the exchanges first it never gets a mix.
	exchanged, err := s.exchangeKept(ctx, plans)
	if err == nil {
		err = s.give(ctx, plans)
	}
	if err != nil {
		return err
	}
	for _, request := range slices.Concat(done, exchanged) {
		s.showExchanged(ctx, &request)
	}
	return nil
}

func (s *session) retainTerminating(ctx context.Context, args []string) (hasRetained bool, _ error) {
	if s.dryRun {
		return false, nil
	}
	for _, typed := range args {
		retained, err := undelete.RetainTerminating(ctx, s.client, s.namespace, typed)
		for _, pv := range retained {
			s.Line(console.Plain, "Claim %s/%s is Terminating. Its PV %s is now kept, so the data is safe.", pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name, pv.Name)
			hasRetained = true
		}
		if err != nil {
			return hasRetained, err
		}
	}
	return hasRetained, nil
}

// resumeUndeletes returns the arguments that are left to do, and the requests by which an interrupted run has done the others.
func (s *session) resumeUndeletes(ctx context.Context, args []string) (left []string, done []exchange.Request, _ error) {
	for _, typed := range args {
		isIt := func(pair exchange.Pair) bool { return pair.Command == s.undeleteOf(typed) }
		if slices.ContainsFunc(done, func(r exchange.Request) bool { return slices.ContainsFunc(r.Pairs, isIt) }) {
			continue
		}
		request, err := s.resumeExchange(ctx, s.undeleteOf(typed))
		switch {
		case err != nil:
			return nil, nil, err
		case request == nil:
			left = append(left, typed)
		default:
			done = append(done, *request)
		}
	}
	return left, done, nil
}

func (s *session) planUndeletes(ctx context.Context, args []string) (plans []askedUndelete, _ error) {
	var all []undelete.Undelete
	for _, typed := range args {
		pv, err := undelete.Find(ctx, s.client, s.namespace, typed)
		if err != nil {
			return nil, err
		}
		u, err := undelete.Plan(ctx, s.client, pv)
		if err != nil {
			return nil, err
		}
		name := cache.MetaObjectToName(u.Claim)
		if slices.ContainsFunc(plans, func(other askedUndelete) bool { return cache.MetaObjectToName(other.Claim) == name }) {
			return nil, fmt.Errorf("claim %s is meant twice, and can have only one volume", name)
		}
		plans = append(plans, askedUndelete{Undelete: u, command: s.undeleteOf(typed)})
		all = append(all, u)
		s.showUndelete(u)
	}
	return plans, undelete.CheckTogether(ctx, s.client, all)
}

// describeHost says what a PV's path is on.
func describeHost(pv *v1.PersistentVolume) string {
	if volume.IsShared(pv) {
		return "a shared filesystem"
	}
	return "the node with " + volume.DescribeAffinity(pv.Spec.NodeAffinity)
}

func (s *session) showUndelete(u undelete.Undelete) {
	pv := u.Volume
	s.Line(console.Plain, "Claim %s gets %sPV %s back (%s): %s on %s.", cache.MetaObjectToName(u.Claim), when(u.IsExchange(), "the data of "),
		pv.Name, pv.Spec.Capacity.Storage(), volume.PathOf(pv), describeHost(pv))
	switch {
	case u.IsExchange():
		s.Line(console.Plain, "  The claim that has this name now stays. Its present data is kept, until you remove it.")
	case u.IsTerminating():
		s.Line(console.Plain, "  A deletion cannot be taken back, so the Terminating claim must go before it is made again.")
	}
	s.showPodsDeleted(u.Pods)
}

// exchangeKept makes one request for each namespace, since no pod has claims in two.
func (s *session) exchangeKept(ctx context.Context, plans []askedUndelete) (done []exchange.Request, _ error) {
	pairs, pods := map[string][]exchange.Pair{}, map[string][]v1.Pod{}
	for _, u := range plans {
		if namespace := u.Claim.Namespace; u.IsExchange() {
			pairs[namespace] = append(pairs[namespace], exchange.WithVolume(u.command, u.Present, u.Volume))
			pods[namespace] = append(pods[namespace], u.Pods...)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(pairs)) {
		request := exchange.NewRequest(namespace, pairs[namespace]...)
		if err := s.exchange(ctx, "Exchanging the data", request, pods[namespace]); err != nil {
			return nil, err
		}
		done = append(done, request)
	}
	return done, nil
}

func (s *session) give(ctx context.Context, plans []askedUndelete) error {
	var given []undelete.Undelete
	for _, u := range plans {
		if !u.IsExchange() {
			given = append(given, u.Undelete)
		}
	}
	if len(given) == 0 {
		return nil
	}
	owners, err := s.owners()
	if err != nil {
		return err
	}
	giver := undelete.Giver{Client: s.client, OwnerExists: owners.Exists, Note: func(text string) { s.Note("%s", text) }}
	_, end := s.Progress("Waiting for the claim to bind", 1)
	err = giver.Give(ctx, given...)
	end()
	if err != nil {
		return err
	}
	for _, u := range given {
		s.Line(console.Plain, "Claim %s is bound to PV %s.", u.Claim.Name, u.Volume.Name)
	}
	return nil
}

// owners asks the API server for its kinds only once a claim has an owner.
func (s *session) owners() (owners undelete.Owners, _ error) {
	config, err := s.kube.ToRESTConfig()
	if err != nil {
		return owners, err
	}
	if owners.Mapper, err = s.kube.ToRESTMapper(); err != nil {
		return owners, err
	}
	owners.Client, err = dynamic.NewForConfig(config)
	return owners, err
}
