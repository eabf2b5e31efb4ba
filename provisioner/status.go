package provisioner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/leader"
)

// status is what the probes report.
type status struct {
	ready atomic.Bool
	lease leader.Access
}

// serveStatus serves the probes and the metrics until ctx ends.
func serveStatus(ctx context.Context, address string, metrics prometheus.Gatherer) (*status, error) {
	s := &status{}
	if address == "" {
		return s, nil
	}
	mux := http.NewServeMux()
	// Liveness does not depend on the API server: a restart would not bring it back.
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.ready.Load() {
			http.Error(w, "the caches are not filled yet; the log says why", http.StatusServiceUnavailable)
		} else if err := s.lease.Denial(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve on --http-address %s: %w", address, err)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			klog.FromContext(ctx).Error(err, "Stopped serving probes and metrics")
		}
	}()
	return s, nil
}
