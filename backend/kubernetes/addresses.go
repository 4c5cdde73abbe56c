package kubernetes

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// PodAddresses returns a function that lists the IP addresses of the running Pods that match a label selector, in the
// namespace that opts gives. Those that are not ready, or are being deleted, are among them.
func PodAddresses(opts Options, selector string) func(context.Context) ([]string, error) {
	connect := sync.OnceValues(func() (*client, error) { return newClient(opts) })
	return func(ctx context.Context) (addresses []string, err error) {
		c, err := connect()
		if err != nil {
			return nil, err
		}
		var pods corev1.PodList
		if err := do(ctx, c.pods("GET").Param("labelSelector", selector), &pods); err != nil {
			return nil, err
		}
		for _, pod := range pods.Items {
			// A Pod that has ended keeps an address in its status, which another may have by now.
			if pod.Status.Phase == corev1.PodRunning && pod.Status.PodIP != "" {
				addresses = append(addresses, pod.Status.PodIP)
			}
		}
		return addresses, nil
	}
}
