package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/klog/v2"
)

// A client calls the core API in one namespace. It stands in for the generated
// clientset, which registers every type of every API when a process starts.
type client struct {
	config    *rest.Config
	rest      *rest.RESTClient
	namespace string
}

func newClient(opts Options) (*client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = opts.Kubeconfig
	rules.MigrationRules = nil
	overrides := &clientcmd.ConfigOverrides{}
	overrides.Context.Namespace = opts.Namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)

	c := &client{}
	var err error
	if c.config, err = loader.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no Kubernetes cluster: set KUBECONFIG, " +
			"or run glovebox in a Pod that has a service account token")
	} else if err == nil {
		c.namespace, _, err = loader.Namespace()
	}
	if err == nil {
		scheme := runtime.NewScheme()
		metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion) // enough to decode errors
		c.config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		c.config.APIPath, c.config.GroupVersion = "/api", &corev1.SchemeGroupVersion
		c.config.UserAgent = "glovebox"
		c.config.WarningHandler = rest.NoWarnings{}
		c.config.QPS, c.config.Burst = 500, 1000 // the default of 5 would allow one run a second
		c.rest, err = rest.RESTClientFor(c.config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return c, nil
}

func (c *client) pods(verb string) *rest.Request {
	return c.rest.Verb(verb).Namespace(c.namespace).Resource("pods")
}

// do sends a request, and decodes the answer into reply unless that is nil.
func do(ctx context.Context, request *rest.Request, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil || reply == nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, reply)
}

func (c *client) create(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	body, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	pod = &corev1.Pod{}
	for range 5 {
		err = do(ctx, c.pods("POST").SetHeader("Content-Type", "application/json").Body(body), pod)
		if !apierrors.IsConflict(err) { // Pods made at once can collide in updating the quota
			break
		}
	}
	return pod, err
}

// get returns nil for a Pod that is gone.
func (c *client) get(ctx context.Context, name string) (*corev1.Pod, error) {
	return c.ifPresent(ctx, "GET", name)
}

// remove starts to delete a Pod and returns it, or nil if it was gone.
func (c *client) remove(ctx context.Context, name string) (*corev1.Pod, error) {
	return c.ifPresent(ctx, "DELETE", name)
}

func (c *client) ifPresent(ctx context.Context, verb, name string) (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	err := do(ctx, c.pods(verb).Name(name), pod)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return pod, err
}

// discard deletes a Pod even if ctx has ended. What it misses, a sweep finds.
func (c *client) discard(ctx context.Context, name string) {
	_, _ = c.remove(context.WithoutCancel(ctx), name)
}

// log returns the end of a Pod's output, or nothing if it cannot be had.
func (c *client) log(ctx context.Context, name string) []byte {
	body, err := c.pods("GET").Name(name).SubResource("log").
		Param("tailLines", "20").Param("limitBytes", "65536").Timeout(requestTimeout).DoRaw(ctx)
	if err != nil {
		return nil
	}
	return body
}

// setLabel gives a Pod's label a value in JSON, of which null removes it. reply, if not nil, gets the Pod's metadata.
func (c *client) setLabel(ctx context.Context, name, label, value string, reply any) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, label, value)
	return do(ctx, c.pods("PATCH").Name(name).Body(patch).
		SetHeader("Content-Type", "application/merge-patch+json").
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"), reply)
}

// sandboxes returns the metadata of every sandbox's Pod, or nothing if that cannot be had.
func (c *client) sandboxes(ctx context.Context) []corev1.Pod {
	var list corev1.PodList
	_ = do(ctx, c.pods("GET").Param("labelSelector", sandboxSelector).
		SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"), &list)
	return list.Items
}

func (c *client) attachRequest(name string) *rest.Request {
	return c.pods("POST").Name(name).SubResource("attach").Param("container", containerName).Param("stdout", "true")
}

// stream attaches to a Pod's process, and returns when its output or ctx ends.
func (c *client) stream(ctx context.Context, name string, stdin io.Reader, stdout, stderr io.Writer) error {
	request := c.attachRequest(name).Param("stdin", "true").Param("stderr", "true")
	// With SPDY the node's runtime accepts the streams. A WebSocket is accepted
	// by the API server alone, and is dropped if its reader stalls for a minute.
	executor, err := remotecommand.NewSPDYExecutor(c.config, "POST", request.URL())
	if err != nil {
		return err
	}
	// The library would otherwise log to our stderr, which carries programs' output.
	ctx = klog.NewContext(ctx, klog.Logger{})
	return executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr})
}

// await follows a Pod from the given state until done accepts it, and returns
// its last state. That is nil, or not accepted, if the Pod has gone.
func (c *client) await(ctx context.Context, pod *corev1.Pod, done func(*corev1.Pod) bool) (*corev1.Pod, error) {
	for pod != nil && !done(pod) {
		if last := c.watch(ctx, pod, done); last != nil {
			return last, nil
		}
		// Watches break in ordinary use. Look again, and start a new one from there.
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(250 * time.Millisecond):
		}
		var err error
		if pod, err = c.get(ctx, pod.Name); err != nil {
			return nil, fmt.Errorf("cannot follow the Pod: %w", err)
		}
	}
	return pod, nil
}

// watch returns the first state that is accepted or final, or nil if the watch breaks first.
func (c *client) watch(ctx context.Context, from *corev1.Pod, done func(*corev1.Pod) bool) *corev1.Pod {
	stream, err := c.pods("GET").Param("watch", "true").
		Param("fieldSelector", "metadata.name="+from.Name).Param("resourceVersion", from.ResourceVersion).Stream(ctx)
	if err != nil {
		return nil
	}
	defer stream.Close()
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Type   string
			Object corev1.Pod
		}
		if events.Decode(&event) != nil || event.Type == "ERROR" {
			return nil
		}
		if event.Type == "DELETED" || done(&event.Object) {
			return &event.Object
		}
	}
}
