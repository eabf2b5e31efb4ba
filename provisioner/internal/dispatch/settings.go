package dispatch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/provisioner/internal/period"
)

// Settings are what an admin can say about helper pods. The controller takes them
// from its flags, and the kubectl plugin from the same flags in its Deployment.
type Settings struct {
	Image           string
	PullPolicy      string
	PullSecrets     []string
	Labels          map[string]string
	Annotations     map[string]string
	Resources       v1.ResourceRequirements
	PriorityClass   string
	SELinuxType     string
	ServiceAccount  string
	StartTimeout    time.Duration
	ForbiddenTaints []string
}

// AddFlags binds the settings to flags, and gives them their defaults.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	s.Labels, s.Annotations = map[string]string{}, map[string]string{}
	s.Resources = v1.ResourceRequirements{Requests: v1.ResourceList{}, Limits: v1.ResourceList{}}

	flags.StringVar(&s.Image, "helper-image", "", "Image of the helper pods: the controller's own. Required.")
	flags.StringVar(&s.PullPolicy, "helper-image-pull-policy", string(v1.PullIfNotPresent), "IfNotPresent, Always or Never.")
	flags.Func("helper-pull-secrets", "Image pull secrets of the helper pods, as `NAME,...`.", eachItem(appendTo(&s.PullSecrets)))
	flags.Func("helper-label", "A label for the helper pods, as `KEY=VALUE`. Repeatable.", pairInto(s.Labels))
	flags.Func("helper-annotation", "An annotation for the helper pods, as `KEY=VALUE`. Repeatable.", pairInto(s.Annotations))
	flags.Func("helper-requests", "Resource requests of a helper, as `NAME=AMOUNT,...`. With none it fits on a full node.",
		eachItem(quantityInto(s.Resources.Requests)))
	flags.Func("helper-limits", "Resource limits of a helper, as `NAME=AMOUNT,...`.", eachItem(quantityInto(s.Resources.Limits)))
	flags.StringVar(&s.PriorityClass, "helper-priority-class", "", "Priority class of the helper pods. A system-* class lets them evict workloads.")
	flags.StringVar(&s.SELinuxType, "helper-selinux-type", "", "SELinux type of the helper pods, such as spc_t.")
	flags.StringVar(&s.ServiceAccount, "helper-service-account", "", "Service account of the helper pods. They get no token.")
	period.Var(flags, &s.StartTimeout, "helper-start-timeout", helperpod.DefaultStartTimeout, "How long a helper may take to start. Its work has no deadline.")
	flags.Func("forbidden-taints", "Taint keys, as `KEY,...`, that no helper tolerates. On such a node a new claim is rescheduled and a delete waits.",
		eachItem(appendTo(&s.ForbiddenTaints)))
}

// Validate reports every setting with which no helper could work as meant.
func (s *Settings) Validate() error {
	problems := []error{
		metavalidation.ValidateLabels(s.Labels, field.NewPath("--helper-label")).ToAggregate(),
		apivalidation.ValidateAnnotations(s.Annotations, field.NewPath("--helper-annotation")).ToAggregate(),
	}
	if s.Image == "" {
		problems = append(problems, errors.New("--helper-image is missing; set it to the controller's own image"))
	}
	if !slices.Contains([]v1.PullPolicy{v1.PullIfNotPresent, v1.PullAlways, v1.PullNever}, v1.PullPolicy(s.PullPolicy)) {
		problems = append(problems, fmt.Errorf("--helper-image-pull-policy %q must be IfNotPresent, Always or Never", s.PullPolicy))
	}
	if s.StartTimeout <= 0 {
		problems = append(problems, fmt.Errorf("--helper-start-timeout %s must be positive, such as 2m", s.StartTimeout))
	}
	for _, key := range s.ForbiddenTaints {
		if len(validation.IsQualifiedName(key)) > 0 {
			problems = append(problems, fmt.Errorf("--forbidden-taints %q is not a taint's key; leave out the value and the effect", key))
		}
	}
	return errors.Join(problems...)
}

func eachItem(set func(string) error) func(string) error {
	return func(list string) error {
		var problems []error
		for item := range strings.SplitSeq(list, ",") {
			if item = strings.TrimSpace(item); item != "" {
				problems = append(problems, set(item))
			}
		}
		return errors.Join(problems...)
	}
}

func appendTo(items *[]string) func(string) error {
	return func(item string) error {
		*items = append(*items, item)
		return nil
	}
}

func pairInto(pairs map[string]string) func(string) error {
	return func(pair string) error {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return errors.New("must be KEY=VALUE")
		}
		pairs[strings.TrimSpace(key)] = value
		return nil
	}
}

func quantityInto(resources v1.ResourceList) func(string) error {
	return func(pair string) error {
		name, amount, _ := strings.Cut(pair, "=")
		quantity, err := resource.ParseQuantity(strings.TrimSpace(amount))
		if err != nil {
			return fmt.Errorf("%q must be NAME=AMOUNT, such as memory=64Mi", pair)
		}
		resources[v1.ResourceName(strings.TrimSpace(name))] = quantity
		return nil
	}
}
