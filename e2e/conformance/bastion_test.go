package conformance_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/onsi/ginkgo/v2"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/test/e2e/framework"
	e2enode "k8s.io/kubernetes/test/e2e/framework/node"
)

// systemctl does what the specs ask of it on a node without systemd, whose kubelet a file holds down.
const systemctl = `
systemctl() {
  case $1 in
    stop) touch /run/hold-kubelet && while pid=$(pidof -s kubelet); do kill "$pid"; sleep 0.2; done ;;
    start) rm -f /run/hold-kubelet ;;
    show) if pidof kubelet >/dev/null; then echo active; else echo inactive; fi ;;
    *) return 1 ;;
  esac
}
`

// A bastion lets the specs that restart a kubelet reach the nodes, which have no SSH server. It plays that server
// at the end of each tunnel, and runs the commands through the container engine.
type bastion struct {
	config        *ssh.ServerConfig
	nodeOfAddress map[string]string
}

// startBastion listens on the loopback interface, and admits only a key that is made for this run.
func startBastion(ctx context.Context) {
	_, key, err := ed25519.GenerateKey(nil)
	framework.ExpectNoError(err)
	b := bastion{config: serverConfig(key), nodeOfAddress: nodesByAddress(ctx)}

	block, err := ssh.MarshalPrivateKey(key, "")
	framework.ExpectNoError(err)
	keyFile := filepath.Join(ginkgo.GinkgoT().TempDir(), "key")
	framework.ExpectNoError(os.WriteFile(keyFile, pem.EncodeToMemory(block), 0o600))

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	framework.ExpectNoError(err)
	ginkgo.DeferCleanup(listener.Close)
	ginkgo.GinkgoT().Setenv("KUBE_SSH_KEY_PATH", keyFile)
	ginkgo.GinkgoT().Setenv("KUBE_SSH_BASTION", listener.Addr().String())
	ginkgo.GinkgoT().Setenv("KUBE_SSH_USER", "root")
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go b.serve(conn, func(channel ssh.NewChannel) error { return b.serveTunnel(conn, channel) })
		}
	}()
}

func serverConfig(key ed25519.PrivateKey) *ssh.ServerConfig {
	signer, err := ssh.NewSignerFromKey(key)
	framework.ExpectNoError(err)
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(offered.Marshal(), signer.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(signer)
	return config
}

func nodesByAddress(ctx context.Context) map[string]string {
	client, err := framework.LoadClientset()
	framework.ExpectNoError(err)
	names := map[string]string{}
	for _, name := range taintedNodes {
		node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		framework.ExpectNoError(err)
		for _, address := range e2enode.GetAddresses(node, corev1.NodeInternalIP) {
			names[address] = name
		}
	}
	return names
}

// serve only logs an error: it ends the connection, which fails the spec.
func (b bastion) serve(conn net.Conn, handle func(ssh.NewChannel) error) {
	defer conn.Close()
	_, channels, requests, err := ssh.NewServerConn(conn, b.config)
	if err != nil {
		framework.Logf("bastion: %v", err)
		return
	}
	go ssh.DiscardRequests(requests)
	for channel := range channels {
		if err := handle(channel); err != nil {
			framework.Logf("bastion: %v", err)
			return
		}
	}
}

// tunnel is a channel as a connection. The outer connection lies one level deeper, so it gives only what a channel lacks.
type (
	tunnel struct {
		ssh.Channel
		outer
	}
	outer struct{ net.Conn }
)

func (b bastion) serveTunnel(conn net.Conn, request ssh.NewChannel) error {
	var target struct {
		Address string
		Rest    []byte `ssh:"rest"`
	}
	if err := ssh.Unmarshal(request.ExtraData(), &target); err != nil {
		return err
	}
	node, known := b.nodeOfAddress[target.Address]
	if !known {
		return request.Reject(ssh.Prohibited, target.Address+" is no tainted node of the test cluster")
	}
	channel, requests, err := request.Accept()
	if err != nil {
		return err
	}
	go ssh.DiscardRequests(requests)
	b.serve(tunnel{channel, outer{conn}}, func(session ssh.NewChannel) error { return runCommand(node, session) })
	return nil
}

func runCommand(node string, session ssh.NewChannel) error {
	channel, requests, err := session.Accept()
	if err != nil {
		return err
	}
	defer channel.Close()
	request := <-requests
	if request == nil || request.Type != "exec" {
		return errors.New("a session must begin with a command")
	}
	var payload struct{ Command string }
	if err := errors.Join(ssh.Unmarshal(request.Payload, &payload), request.Reply(true, nil)); err != nil {
		return err
	}
	command := onNode(context.Background(), node, systemctl+payload.Command)
	command.Stdout, command.Stderr = channel, channel.Stderr()
	if err := command.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return err
	}
	status := struct{ Code uint32 }{uint32(command.ProcessState.ExitCode())}
	_, err = channel.SendRequest("exit-status", false, ssh.Marshal(status))
	return err
}
