package cluster

import (
	"reflect"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func start(t *testing.T, objects ...runtime.Object) *Cluster {
	t.Helper()
	return startOn(t, fake.NewSimpleClientset(objects...))
}

func startOn(t *testing.T, client *fake.Clientset) *Cluster {
	t.Helper()
	c, err := New(client)
	if err != nil {
		t.Fatal(err)
	}
	c.Start(t.Context())
	c.WaitUntilFilled(t.Context())
	synctest.Wait()
	return c
}

func TestPodsWithoutAClaimAreNotCached(t *testing.T) {
	pod := func(name string, source v1.VolumeSource) *v1.Pod {
		return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: v1.PodSpec{Volumes: []v1.Volume{{VolumeSource: source}}}}
	}
	claim := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
	ephemeral := v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{}}
	scratch := v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}
	synctest.Test(t, func(t *testing.T) {
		c := start(t, pod("listed-claim", claim), pod("listed-scratch", scratch))
		for _, later := range []*v1.Pod{pod("watched-scratch", scratch), pod("watched-ephemeral", ephemeral)} {
			if _, err := c.Client.CoreV1().Pods("shop").Create(t.Context(), later, metav1.CreateOptions{}); err != nil {
				t.Fatal(err)
			}
		}
		synctest.Wait()
		got := slices.Sorted(slices.Values(c.PendingPods.Informer().GetStore().ListKeys()))
		if want := []string{"shop/listed-claim", "shop/watched-ephemeral"}; !slices.Equal(got, want) {
			t.Errorf("the cache has %q, want %q", got, want)
		}
	})
}

func TestLargeListIsReadInPagesAndCachedWhole(t *testing.T) {
	const total = 1234
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		client.PrependReactor("list", "persistentvolumes", func(action clienttesting.Action) (bool, runtime.Object, error) {
			options := action.(clienttesting.ListActionImpl).ListOptions
			if options.Limit == 0 || options.ResourceVersion != "" {
				t.Errorf("an API server would answer %+v with all objects at once", options)
			}
			page := &v1.PersistentVolumeList{}
			first, _ := strconv.Atoi(options.Continue)
			for i := first; i < min(first+int(options.Limit), total); i++ {
				page.Items = append(page.Items, v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}})
			}
			if next := first + len(page.Items); next < total {
				page.Continue = strconv.Itoa(next)
			}
			return true, page, nil
		})
		if got := len(startOn(t, client).AllVolumes()); got != total {
			t.Errorf("the cache has %d PVs, want %d", got, total)
		}
	})
}

func TestClaimsShareOnlyWhatIsEqual(t *testing.T) {
	claim := func(name, app, size string) *v1.PersistentVolumeClaim {
		c := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, Labels: map[string]string{"app": app}, Annotations: map[string]string{"note": name},
		}}
		c.Spec.Resources.Requests = v1.ResourceList{v1.ResourceStorage: resource.MustParse(size)}
		c.Status.Capacity = v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}
		return c
	}
	given := []runtime.Object{claim("a", "db", "1Gi"), claim("b", "db", "1Gi"), claim("c", "web", "1G")}
	synctest.Test(t, func(t *testing.T) {
		claims := start(t, given...).Claims.Lister().PersistentVolumeClaims("shop")
		var cached []*v1.PersistentVolumeClaim
		for _, object := range given {
			want := object.(*v1.PersistentVolumeClaim)
			got, _ := claims.Get(want.Name)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("(-given +cached):\n%s", diff)
			}
			cached = append(cached, got)
		}
		if a, b := cached[0], cached[1]; !isSameMap(a.Labels, b.Labels) || !isSameMap(a.Spec.Resources.Requests, b.Status.Capacity) {
			t.Error("equal claims have a copy each of their labels or sizes")
		}
	})
}

func isSameMap[M any](a, b M) bool {
	return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
}
