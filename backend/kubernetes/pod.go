package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/delivery"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/links"
	"github.com/glovebox-sh/glovebox/internal/environ"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

const (
	defaultImage  = "docker.io/library/python:3.13-slim"
	containerName = "sandbox"

	nameLabel      = "app.kubernetes.io/name"
	componentLabel = "app.kubernetes.io/component"
	attachedLabel  = "glovebox.sh/attached"
	bootAnnotation = "glovebox.sh/boot"

	sandboxSelector = nameLabel + "=glovebox," + componentLabel + "=sandbox"

	// Requests cover a waiting spare, so that spares reserve little of a node.
	memoryRequest   = 32 << 20
	milliCPURequest = 25
)

// A setup is what all of a backend's Pods have in common.
type setup struct {
	claim         string
	root          string // where this process sees the claim, without symbolic links
	runtimeClass  string
	owners        []metav1.OwnerReference
	boot          string
	networkPolicy bool
	guest         delivery.Guest
}

// newPod translates a Spec. isFile says which paths of the host are not folders.
func newPod(name string, common setup, spec backend.Spec, isFile map[string]bool) (*corev1.Pod, error) {
	if spec.UID == 0 {
		return nil, errors.New("a restricted Pod cannot run as root: run glovebox as another user, " +
			"or give the workspace to one with chown")
	}
	// JSON would change such text without a word.
	texts := slices.Concat(spec.Argv, spec.Env)
	for _, m := range links.Mounts(spec) {
		texts = append(texts, m.Path)
	}
	if i := slices.IndexFunc(texts, func(s string) bool { return !utf8.ValidString(s) }); i >= 0 {
		subject, _, _ := strings.Cut(texts[i], "=") // a variable's value may be a secret
		return nil, fmt.Errorf("a Pod takes only UTF-8 in its paths, command and variables: change %.200q", subject)
	}
	scratch, env := spec.Scratch()
	env = append(env, spec.Env...)
	if common.networkPolicy {
		namesService := func(entry string) bool { return strings.HasPrefix(entry, "KUBERNETES_SERVICE_") }
		if slices.ContainsFunc(spec.Env, namesService) {
			return nil, errors.New("a sandbox's KUBERNETES_SERVICE_ variables cannot be set under network_policy, " +
				"since they say where its isolation is tested")
		}
		env = append(env, protocol.ProofEnv+"=1")
	} else {
		env = append(env, protocol.SealEnv+"=1")
	}
	if common.networkPolicy || len(spec.Argv) == 0 {
		spec.Argv = slices.Concat(common.guest.Argv, spec.Argv)
	}
	if len(common.guest.Argv) > 1 {
		// The guest has a loader, which would obey these, and only the node knows whether the image sets them.
		env = append(env, "LD_PRELOAD=", "LD_AUDIT=")
	}
	store, err := newStorage(common, spec, scratch, isFile)
	if err != nil {
		return nil, err
	}
	store.annotations[bootAnnotation] = common.boot

	labels := map[string]string{nameLabel: "glovebox", componentLabel: "sandbox"}
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: maps.Clone(labels), Annotations: store.annotations, OwnerReferences: common.owners,
		},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(1)), // 0 would drop the Pod before its node had killed it
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			Hostname:                      interior.Hostname,
			DNSPolicy:                     corev1.DNSNone,
			DNSConfig:                     &corev1.PodDNSConfig{Nameservers: []string{"127.0.0.53"}},
			NodeSelector: map[string]string{
				corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH,
			},
			TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
				MaxSkew:           1,
				TopologyKey:       corev1.LabelHostname,
				WhenUnsatisfiable: corev1.ScheduleAnyway,
				LabelSelector:     &metav1.LabelSelector{MatchLabels: labels},
			}},
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				RunAsUser:      new(int64(spec.UID)),
				RunAsGroup:     new(int64(spec.GID)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Volumes: store.volumes,
			Containers: []corev1.Container{{
				Name:            containerName,
				Image:           cmp.Or(spec.Image, defaultImage),
				ImagePullPolicy: corev1.PullIfNotPresent,
				Command:         command(spec.Argv),
				WorkingDir:      "/",
				Env:             variables(env),
				Stdin:           true,
				StdinOnce:       true,
				Resources:       resources(spec.Limits),
				VolumeMounts:    store.mounts,
				// This is a file on the node's disk, of any size, that all may write.
				// It cannot be declined, but it can go where only root may enter.
				TerminationMessagePath: "/root/.termination-log",
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false),
					ReadOnlyRootFilesystem:   new(true),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
	if common.networkPolicy {
		// Programs may listen on any port of their loopback, as in a container of Docker's.
		pod.Spec.SecurityContext.Sysctls = []corev1.Sysctl{{Name: interior.LowPorts, Value: "0"}}
	}
	if common.runtimeClass != "" {
		pod.Spec.RuntimeClassName = &common.runtimeClass
	}
	return pod, nil
}

// literal protects text from the kubelet, which expands $(NAME) and reads $$ as $.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func command(argv []string) (words []string) {
	for _, word := range argv {
		words = append(words, literal(word))
	}
	return words
}

func variables(env []string) (vars []corev1.EnvVar) {
	for _, entry := range environ.Merge(env) {
		name, value, _ := strings.Cut(entry, "=")
		vars = append(vars, corev1.EnvVar{Name: name, Value: literal(value)})
	}
	return vars
}

func resources(limits backend.Limits) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Limits: corev1.ResourceList{}, Requests: corev1.ResourceList{}}
	memory, milliCPU := int64(memoryRequest), int64(milliCPURequest)
	if limits.Memory > 0 {
		r.Limits[corev1.ResourceMemory] = *resource.NewQuantity(limits.Memory, resource.BinarySI)
		memory = min(memory, limits.Memory)
	}
	if limits.CPUs > 0 {
		limit := int64(math.Ceil(limits.CPUs * 1000))
		r.Limits[corev1.ResourceCPU] = *resource.NewMilliQuantity(limit, resource.DecimalSI)
		milliCPU = min(milliCPU, limit)
	}
	r.Requests[corev1.ResourceMemory] = *resource.NewQuantity(memory, resource.BinarySI)
	r.Requests[corev1.ResourceCPU] = *resource.NewMilliQuantity(milliCPU, resource.DecimalSI)
	return r
}
