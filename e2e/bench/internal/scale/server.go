package scale

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The audit log gets one line for each request of the controller, and no other.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules: [{level: Metadata, users: [controller]}]`

const kubeconfig = `
apiVersion: v1
kind: Config
current-context: scale
clusters: [{name: scale, cluster: {server: "https://%s", certificate-authority: tls.crt}}]
users: [{name: scale, user: {token: "%s"}}]
contexts: [{name: scale, context: {cluster: scale, user: scale}}]`

// server is etcd and kube-apiserver on the loopback interface, with their files in dir.
type server struct {
	dir       string
	etcd, api *process
	admin     *kubernetes.Clientset
	// audited is how many bytes of the audit log have been counted.
	audited int
}

func startServer(ctx context.Context, dir string) (*server, error) {
	s := &server{dir: dir}
	store, storeErr := freeAddress()
	peer, peerErr := freeAddress()
	api, apiErr := freeAddress()
	err := errors.Join(storeErr, peerErr, apiErr)
	if err == nil {
		err = s.writeCredentials(api.String())
	}
	if err != nil {
		return nil, err
	}
	storeURL := "http://" + store.String()
	if s.etcd, err = start(ctx, dir, answers(storeURL+"/health"), "etcd", "--data-dir="+s.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+storeURL, "--advertise-client-urls="+storeURL, "--listen-peer-urls=http://"+peer.String()); err != nil {
		return nil, err
	}
	ready := func(ctx context.Context) bool {
		return s.admin.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil
	}
	if s.api, err = start(ctx, dir, ready, "kube-apiserver", "--etcd-servers="+storeURL,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", fmt.Sprint("--secure-port=", api.Port), "--endpoint-reconciler-type=none",
		"--tls-cert-file="+s.path("tls.crt"), "--tls-private-key-file="+s.path("tls.key"), "--token-auth-file="+s.path("tokens"),
		"--service-account-issuer=scale", "--service-account-key-file="+s.path("tls.key"), "--service-account-signing-key-file="+s.path("tls.key"),
		"--audit-policy-file="+s.path("audit.yaml"), "--audit-log-path="+s.path("audit.log"), "--shutdown-watch-termination-grace-period=1s",
		// These wait for controllers that do not run here.
		"--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection,TaintNodesByCondition",
	); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *server) writeCredentials(address string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	admin, controller := rand.Text(), rand.Text()
	s.admin, err = kubernetes.NewForConfig(&rest.Config{
		Host: "https://" + address, BearerToken: admin, TLSClientConfig: rest.TLSClientConfig{CAData: certificate},
		QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
	})
	return errors.Join(err,
		cert.WriteCert(s.path("tls.crt"), certificate),
		keyutil.WriteKey(s.path("tls.key"), key),
		os.WriteFile(s.path("tokens"), fmt.Appendf(nil, "%s,admin,1,system:masters\n%s,controller,2\n", admin, controller), 0o600),
		os.WriteFile(s.path("kubeconfig"), fmt.Appendf(nil, kubeconfig, address, controller), 0o600),
		os.WriteFile(s.path("audit.yaml"), []byte(auditPolicy), 0o600),
	)
}

func (s *server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *server) stop() {
	s.api.stop()
	s.etcd.stop()
}

func (s *server) startController(ctx context.Context, program string) (*process, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	return start(ctx, s.dir, answers("http://"+address.String()+"/readyz"), program,
		"--kubeconfig="+s.path("kubeconfig"), "--namespace="+namespace, "--helper-image=none", "--http-address="+address.String())
}

// takeRequests returns the controller's requests since the last call.
func (s *server) takeRequests() (Requests, error) {
	data, err := os.ReadFile(s.path("audit.log"))
	if err != nil {
		return nil, err
	}
	whole := data[s.audited : bytes.LastIndexByte(data, '\n')+1]
	s.audited += len(whole)
	requests := Requests{}
	for line := range bytes.Lines(whole) {
		var entry struct {
			Verb      string
			ObjectRef struct{ Resource string }
		}
		if err := json.Unmarshal(line, &entry); err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		requests[entry.Verb+" "+entry.ObjectRef.Resource]++
	}
	return requests, nil
}

func answers(url string) func(context.Context) bool {
	return func(ctx context.Context) bool {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return false
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	}
}
