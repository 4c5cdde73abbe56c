package kubernetes

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

const kubeletPort = "10250"

// proveIsolation returns once the Pod has failed to reach what any Pod can without a NetworkPolicy:
// the API server's Service, which it knows itself, and the proofTargets.
func (p *process) proveIsolation(ctx context.Context, pod *corev1.Pod) error {
	targets, err := p.api.proofTargets(ctx, pod)
	if err != nil {
		return fmt.Errorf("cannot look up glovebox's own Pod: %w", inert.Error(err))
	}
	answer, err := p.exchange(ctx, strings.Join(targets, ","))
	if err != nil {
		return fmt.Errorf("the Pod did not show that its NetworkPolicy is enforced: %w", err)
	}
	if answer != "closed" {
		return fmt.Errorf("network_policy is set, but a new Pod can reach %s, so nothing was run; apply "+
			"deploy/network.yaml with a network plugin that enforces it, towards a Pod's own node too, "+
			"or take network_policy out of [kubernetes]", inert.Line(strings.TrimPrefix(answer, "open ")))
	}
	return nil
}

// proofTargets returns the address of a Pod's own kubelet and the ports of glovebox's Pod, if there is one.
func (c *client) proofTargets(ctx context.Context, pod *corev1.Pod) ([]string, error) {
	targets := []string{net.JoinHostPort(pod.Status.HostIP, kubeletPort)}
	if len(pod.OwnerReferences) == 0 {
		return targets, nil
	}
	owner, err := c.get(ctx, pod.OwnerReferences[0].Name)
	if err != nil || owner == nil || owner.Status.PodIP == "" {
		return targets, err
	}
	for _, container := range owner.Spec.Containers {
		for _, port := range container.Ports {
			targets = append(targets, net.JoinHostPort(owner.Status.PodIP, strconv.Itoa(int(port.ContainerPort))))
		}
	}
	return targets, nil
}
