package cgroup

import "path/filepath"

// Parent returns the group below which this process may make others. Its Dirs
// lack the controllers that are out of reach. On v2 it may move this process.
func Parent() Group {
	return parent(Read("/proc/self", "cgroup"), Read("/proc/self", "mountinfo"))
}

func parent(membership, mountinfo string) Group {
	v1 := Group{Dirs: map[string]string{}}
	for _, controller := range []string{Memory, CPU, Pids} {
		if dir, _ := Own(membership, mountinfo, controller); dir != "" && Writable(dir) {
			v1.Dirs[controller] = dir
		}
	}
	dir, top := Own(membership, mountinfo, "")
	if len(v1.Dirs) > 0 || dir == "" {
		return v1
	}
	beside := dir
	if dir != top {
		beside = filepath.Dir(dir)
	}
	v2 := Group{V2: true, Dirs: map[string]string{}}
	dir, controllers := Place(dir, beside)
	for _, controller := range controllers {
		v2.Dirs[controller] = dir
	}
	return v2
}
