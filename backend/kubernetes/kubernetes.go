// Package kubernetes runs each sandbox as a Pod under the restricted profile,
// and reaches its first process by attach.
//
// Mounts are folders of one volume claim, which this process must see too. A
// Pod has a real network interface. Unless Options.NetworkPolicy is set, the
// backend tells the guest to close IP sockets, so Guarantees.Network holds only
// when the guest is the first process.
//
// If GLOVEBOX_OWNER_POD holds NAMESPACE/NAME/UID of a Pod in the sandboxes'
// namespace, the cluster deletes them when that Pod goes.
package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/backend"
	guest "github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/delivery"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/links"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

// Options says where sandboxes run.
type Options struct {
	// Kubeconfig is the path of a kubeconfig file. Empty means KUBECONFIG, then
	// ~/.kube/config, then the service account of this process's Pod.
	Kubeconfig string
	// Namespace holds the Pods and the claim. Empty means the kubeconfig's.
	Namespace string
	// Claim names the PersistentVolumeClaim that holds every mount.
	Claim string
	// Mount is the folder in which this process sees the claim.
	Mount string
	// StateDir is a folder on the claim, out of every program's reach, in which the guest is kept.
	StateDir string
	// RuntimeClass, if set, is the Pods' RuntimeClass.
	RuntimeClass string
	// NetworkPolicy says that the cluster enforces a policy which denies the Pods all traffic. They then
	// keep their sockets, and so have a loopback. Start fails unless the Pod shows that it is cut off.
	NetworkPolicy bool
}

// New returns the backend. It reads no file and calls no cluster until used.
func New(opts Options) backend.Backend { return &cluster{opts: opts} }

const (
	startTimeout   = 10 * time.Minute // long enough to pull a large image
	requestTimeout = 30 * time.Second
	nobody         = 65534
)

type cluster struct {
	opts Options

	mu    sync.Mutex
	api   *client
	swept time.Time

	// waitingForRoom counts the calls that the quota has refused, and that are trying again.
	waitingForRoom atomic.Int32
}

// Check runs a Pod, since nothing less shows that one is admitted, gets the
// claim and runs the guest. Only the node that it lands on is asked for the image.
func (c *cluster) Check(ctx context.Context, image string) (backend.Info, error) {
	spec := backend.Spec{Image: image, UID: nobody, GID: nobody, Limits: backend.Limits{Memory: 128 << 20}}
	p, err := guest.Open(ctx, neverPulling{c}, guest.Spec(spec, protocol.Options{}, nil), false)
	if err != nil {
		return backend.Info{}, err
	}
	defer p.Close()
	return p.Info(), nil
}

type neverPulling struct{ *cluster }

func (c neverPulling) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	return c.start(ctx, spec, corev1.PullNever)
}

func (c *cluster) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	return c.start(ctx, spec, corev1.PullIfNotPresent)
}

func (c *cluster) start(ctx context.Context, spec backend.Spec, pull corev1.PullPolicy) (backend.Process, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	api, common, err := c.connect()
	if err != nil {
		return nil, err
	}
	if len(spec.Argv) == 0 || common.networkPolicy {
		if common.guest, err = c.deliverGuest(common.root); err != nil {
			return nil, err
		}
	}
	// A kubelet would make a missing path, as a folder of root's.
	isFile := map[string]bool{}
	for _, m := range links.Mounts(spec) {
		info, err := os.Lstat(m.Source)
		if err != nil {
			return nil, fmt.Errorf("cannot mount a path in the sandbox: %w", inert.Error(err))
		}
		isFile[m.Source] = !info.IsDir()
	}
	pod, err := newPod(ownedname.New(), common, spec, isFile)
	if err != nil {
		return nil, err
	}
	pod.Spec.Containers[0].ImagePullPolicy = pull
	if c.sweepDue() {
		var sweeping sync.WaitGroup
		sweeping.Go(func() {
			api.sweep(ctx, func(p *corev1.Pod) bool { return abandoned(p, common.boot, time.Now()) })
		})
		defer sweeping.Wait()
	}
	launch := c.launchForCall
	if spec.Spare {
		launch = c.launchSpare
	}
	if pod, err = launch(ctx, api, pod); err != nil {
		return nil, err
	}
	p, err := attach(ctx, api, pod)
	if err != nil {
		api.discard(ctx, pod.Name)
		return nil, err
	}
	if common.networkPolicy {
		if err := p.proveIsolation(ctx, pod); err != nil {
			return nil, p.Abandon(err)
		}
	}
	p.Description, p.spare = describe(pod, common.networkPolicy), spec.Spare
	return p, nil
}

func (c *cluster) deliverGuest(root string) (delivery.Guest, error) {
	dir, err := hostpath.Resolve(c.opts.StateDir)
	if err != nil || !hostpath.Within(root, dir) {
		return delivery.Guest{}, fmt.Errorf("a Pod cannot see the state folder %s, which has its guest and is "+
			"not on the claim %q: set state_dir to a folder under %s",
			inert.Line(c.opts.StateDir), c.opts.Claim, root)
	}
	return delivery.Deliver(dir)
}

// connect keeps no failure, so that mending the cause needs no restart.
func (c *cluster) connect() (*client, setup, error) {
	if c.opts.Claim == "" || c.opts.Mount == "" {
		return nil, setup{}, errors.New("the kubernetes backend needs a volume claim: " +
			"under [kubernetes] in the config, set claim to its name and mount to the folder where glovebox sees it")
	}
	root, err := filepath.Abs(c.opts.Mount)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return nil, setup{}, fmt.Errorf("mount the claim %q here, or correct mount under [kubernetes]: %w",
			c.opts.Claim, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.api == nil {
		if c.api, err = newClient(c.opts); err != nil {
			return nil, setup{}, err
		}
	}
	return c.api, setup{
		claim:         c.opts.Claim,
		root:          root,
		runtimeClass:  c.opts.RuntimeClass,
		owners:        owners(os.Getenv(ownerEnv), c.api.namespace),
		boot:          bootID(),
		networkPolicy: c.opts.NetworkPolicy,
	}, nil
}

func (c *cluster) sweepDue() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := time.Since(c.swept) > sweepInterval
	if due {
		c.swept = time.Now()
	}
	return due
}

func describe(pod *corev1.Pod, loopback bool) backend.Info {
	detail := fmt.Sprintf("Kubernetes, namespace %s, node %s", pod.Namespace, pod.Spec.NodeName)
	if class := pod.Spec.RuntimeClassName; class != nil {
		detail += ", RuntimeClass " + *class
	}
	advice := []string{"A Pod cannot ask for a limit on processes: set podPidsLimit in each kubelet's configuration."}
	if !loopback {
		advice = append(advice, "Programs have no IP sockets in a Pod, not even on loopback: "+
			"if the cluster enforces NetworkPolicy, set network_policy = true under [kubernetes].")
	}
	id := status(pod).ImageID
	return backend.Info{
		Name:    "kubernetes",
		Detail:  detail,
		ImageID: id[strings.LastIndex(id, "@")+1:],
		Guarantees: backend.Guarantees{
			Files: true, Mounts: true, Network: true, Loopback: loopback, Processes: true, Memory: true, CPUs: true,
			// A RuntimeClass is usually gVisor. Where it is not, results have changes all the same.
			Changes: pod.Spec.RuntimeClassName == nil,
		},
		Advice: advice,
	}
}
