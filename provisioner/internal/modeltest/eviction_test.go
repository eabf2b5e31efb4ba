//go:build linux

package modeltest

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
)

// CoreV1 adds to client-go's fake the raw requests that it lacks. Only trial evictions are made that way.
func (c *connection) CoreV1() corev1.CoreV1Interface { return coreClient{c.Clientset.CoreV1()} }

type coreClient struct{ corev1.CoreV1Interface }

func (c coreClient) RESTClient() rest.Interface {
	return &restfake.RESTClient{
		NegotiatedSerializer: scheme.Codecs.WithoutConversion(), GroupVersion: v1.SchemeGroupVersion,
		Client: restfake.CreateHTTPClient(c.serveEviction),
	}
}

func (c coreClient) serveEviction(request *http.Request) (*http.Response, error) {
	var eviction policyv1.Eviction
	if err := json.NewDecoder(request.Body).Decode(&eviction); err != nil {
		return nil, err
	}
	// Like an admission webhook, this believes only the query.
	eviction.DeleteOptions.DryRun = request.URL.Query()["dryRun"]
	status := metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}
	err := c.Pods(eviction.Namespace).EvictV1(request.Context(), &eviction)
	if refusal, isRefusal := errors.AsType[*apierrors.StatusError](err); isRefusal {
		status = refusal.ErrStatus
	} else if err != nil {
		return nil, err
	}
	status.APIVersion, status.Kind = "v1", "Status"
	answer := httptest.NewRecorder()
	answer.Header().Set("Content-Type", "application/json")
	answer.WriteHeader(int(status.Code))
	err = json.NewEncoder(answer).Encode(status)
	return answer.Result(), err
}
