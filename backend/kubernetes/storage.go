package kubernetes

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/delivery"
	"github.com/glovebox-sh/glovebox/backend/internal/links"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

const (
	claimVolume = "claim"
	// The downward API turns annotations into root's files, at any path and mode
	// that we choose. Unlike a ConfigMap it needs no object beside the Pod.
	filesVolume = "files"
	// emptyVolume covers the hidden folders that have no mount below them.
	emptyVolume = "empty"
)

// storage is the part of a Pod that makes up its filesystem.
type storage struct {
	volumes     []corev1.Volume
	mounts      []corev1.VolumeMount
	annotations map[string]string
	files       []corev1.DownwardAPIVolumeFile
}

func newStorage(common setup, spec backend.Spec, scratch []string, isFile map[string]bool) (*storage, error) {
	s := &storage{annotations: map[string]string{}}
	for _, dir := range scratch {
		s.volumes = append(s.volumes, inMemory(path.Base(dir)))
		s.mounts = append(s.mounts, corev1.VolumeMount{Name: path.Base(dir), MountPath: dir})
	}
	etc := interior.Etc(spec.UID, spec.GID)
	for _, name := range []string{"passwd", "group"} { // the kubelet writes hosts
		s.addFile(name, name, etc[name], 0o444)
		s.mounts = append(s.mounts, corev1.VolumeMount{
			Name: filesVolume, SubPath: name, MountPath: "/etc/" + name, ReadOnly: true,
		})
	}
	if folder := common.guest.Folder; folder != "" {
		s.mounts = append(s.mounts, corev1.VolumeMount{
			Name: claimVolume, SubPath: below(common.root, folder), MountPath: delivery.Dir, ReadOnly: true,
		})
	}
	mounts := links.Mounts(spec)
	for i, m := range mounts {
		if !hostpath.Within(common.root, m.Source) {
			return nil, fmt.Errorf("a Pod cannot see %s, which is not on the claim %q: keep the workspace, state_dir "+
				"and every extra path under %s", inert.Line(m.Source), common.claim, common.root)
		}
		mount := corev1.VolumeMount{MountPath: hostpath.InGuest(m.Path), ReadOnly: m.Access != backend.ReadWrite}
		if m.Access == backend.Hidden {
			mount.Name, mount.SubPath = s.cover(fmt.Sprint("hidden-", i), m, mounts[i+1:], isFile)
		} else {
			// SubPath, unlike SubPathExpr, is never expanded.
			mount.Name, mount.SubPath = claimVolume, below(common.root, m.Source)
		}
		s.mounts = append(s.mounts, mount)
	}
	if slices.ContainsFunc(s.mounts, func(m corev1.VolumeMount) bool { return m.Name == emptyVolume }) {
		s.volumes = append(s.volumes, inMemory(emptyVolume))
	}
	s.volumes = append(s.volumes,
		corev1.Volume{Name: filesVolume, VolumeSource: corev1.VolumeSource{
			DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: s.files},
		}},
		corev1.Volume{Name: claimVolume, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: common.claim},
		}})
	return s, nil
}

// cover returns what to mount over a hidden path. A cover is read-only, so it
// must come with a mount point for each mount directly below it.
func (s *storage) cover(name string, hidden links.Mount, later []links.Mount, isFile map[string]bool) (
	volume, subPath string,
) {
	var points []links.Mount
	if isFile[hidden.Source] {
		points = append(points, hidden)
	}
	for _, m := range later {
		holdsIt := func(outer links.Mount) bool { return hostpath.Within(outer.Path, m.Path) }
		if holdsIt(hidden) && !slices.ContainsFunc(points, holdsIt) {
			points = append(points, m)
		}
	}
	if len(points) == 0 {
		return emptyVolume, ""
	}
	for _, point := range points {
		file := path.Join(name, below(hidden.Path, point.Path))
		if !isFile[point.Source] {
			file += "/keep" // a folder exists only for a file in it
		}
		s.addFile(file, "nothing", "", 0)
	}
	return filesVolume, name
}

func (s *storage) addFile(name, annotation, text string, mode int32) {
	annotation = "glovebox.sh/" + annotation
	s.annotations[annotation] = text
	s.files = append(s.files, corev1.DownwardAPIVolumeFile{
		Path:     name,
		Mode:     &mode,
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + annotation + "']"},
	})
}

// inMemory returns a tmpfs, whose files count against the memory limit.
func inMemory(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory},
	}}
}

// below returns the way from dir down to file, which is empty for dir itself.
func below(dir, file string) string {
	rel, _ := filepath.Rel(dir, file)
	if rel == "." {
		return ""
	}
	return filepath.ToSlash(rel)
}
