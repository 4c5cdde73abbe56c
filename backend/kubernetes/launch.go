package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/delivery"
	"github.com/glovebox-sh/glovebox/backend/internal/lifecycle"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// eventInterval is how often a Pod that is slow to start is asked for its events.
const eventInterval = 3 * time.Second

// launch creates a Pod and waits until its process has started. It gives up at
// the first obstacle, where the cluster would retry for ever, and deletes the Pod.
func (c *client) launch(ctx context.Context, pod *corev1.Pod) (_ *corev1.Pod, err error) {
	name := pod.Name
	defer func() {
		if err != nil {
			c.discard(ctx, name)
			err = inert.Error(err) // it quotes the cluster
		}
	}()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A request that was cancelled half-way could make its Pod after we had deleted it.
	if pod, err = c.create(context.WithoutCancel(ctx), pod); err != nil {
		return nil, c.refusal(err)
	}
	starting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func(uid string) { stop(c.awaitWarning(starting, uid)) }(string(pod.UID))

	pod, err = c.await(starting, pod, func(p *corev1.Pod) bool { return started(p) || startFailure(p) != nil })
	if err != nil {
		return nil, fmt.Errorf("the Pod did not start: %w", err)
	}
	if err := startFailure(pod); err != nil {
		return nil, err
	}
	return pod, nil
}

func (c *client) refusal(err error) error {
	var answer apierrors.APIStatus
	switch {
	case !errors.As(err, &answer):
		return fmt.Errorf("cannot reach the Kubernetes API; check the kubeconfig and that the cluster is up: %w",
			err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the cluster does not accept these credentials; renew them: %w", err)
	}
	return fmt.Errorf("the cluster refused the Pod; compare the namespace %q with the manifests in deploy/: %w",
		c.namespace, err)
}

// awaitWarning returns the first failure of the kinds that a Pod's status does not show.
func (c *client) awaitWarning(ctx context.Context, uid string) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(eventInterval):
		}
		var events corev1.EventList
		// Without them, the Pod may still start.
		_ = do(ctx, c.rest.Get().Namespace(c.namespace).Resource("events").
			Param("fieldSelector", "type=Warning,involvedObject.uid="+uid), &events)
		for _, event := range events.Items {
			switch event.Reason {
			case "FailedCreatePodSandBox":
				return fmt.Errorf("check the node's network plugin, and that it has the RuntimeClass's handler: %s",
					event.Message)
			case "FailedMount", "FailedAttachVolume":
				return fmt.Errorf("check that every node can mount the claim (ReadWriteMany): %s", event.Message)
			}
		}
	}
}

// startFailure says why a Pod's process will not start, if that is known.
func startFailure(pod *corev1.Pod) error {
	if pod == nil || pod.DeletionTimestamp != nil {
		return errors.New("the Pod was deleted while it started")
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return fmt.Errorf("no node can take the Pod; check the claim and the nodes' free room: %s", c.Message)
		}
	}
	image, state := pod.Spec.Containers[0].Image, status(pod).State
	switch {
	case state.Waiting != nil:
		switch reason, message := state.Waiting.Reason, state.Waiting.Message; reason {
		case "", "ContainerCreating", "PodInitializing":
		case "ErrImageNeverPull":
			return fmt.Errorf("%w: the node %s would have to pull %s", backend.ErrNoImage, pod.Spec.NodeName, image)
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "RegistryUnavailable":
			return fmt.Errorf("cannot pull %s; check its name, and the imagePullSecrets of the namespace's "+
				"default service account: %s", image, message)
		default:
			return fmt.Errorf("the Pod's container could not be made: %s: %s", reason, message)
		}
	case state.Terminated != nil && state.Terminated.Reason == "StartError":
		said := state.Terminated.Message
		return fmt.Errorf("%s: %s", cmp.Or(delivery.Advice(said), "the Pod's process could not be started"), said)
	}
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		return fmt.Errorf("the node %s turned the Pod away: %s: %s",
			pod.Spec.NodeName, pod.Status.Reason, pod.Status.Message)
	}
	return nil
}

// status returns that of the sandbox's container, which is empty at first.
func status(pod *corev1.Pod) corev1.ContainerStatus {
	if pod != nil {
		for _, s := range pod.Status.ContainerStatuses {
			if s.Name == containerName {
				return s
			}
		}
	}
	return corev1.ContainerStatus{}
}

func started(pod *corev1.Pod) bool { return status(pod).State.Running != nil || ended(pod) }

func ended(pod *corev1.Pod) bool {
	return status(pod).State.Terminated != nil || pod.Status.Phase == corev1.PodFailed
}

// ending says how a Pod's process ended. pod is nil if it is gone.
func ending(pod *corev1.Pod) lifecycle.Ending {
	switch end := status(pod).State.Terminated; {
	// The reason stays after the kill of any process, whatever then ends the first.
	case end != nil && end.Reason == "OOMKilled" && end.ExitCode == 137:
		return lifecycle.Ending{MemoryKill: true, Killed: true}
	case pod != nil && pod.Status.Message != "":
		return lifecycle.Ending{Status: "the cluster stopped the Pod: " + pod.Status.Message}
	case end == nil || pod.DeletionTimestamp != nil:
		return lifecycle.Ending{Status: "the Pod was deleted"}
	default:
		return lifecycle.Ending{Status: fmt.Sprint("exit status ", end.ExitCode)}
	}
}
