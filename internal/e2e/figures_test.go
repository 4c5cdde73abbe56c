package e2e

import (
	"bytes"
	"image"
	"image/png"
	"strings"
	"testing"
)

// pictures checks that the result has count figures, each as an image and as a file.
func (u *user) pictures(r result, count int) (all []image.Image) {
	u.Helper()
	if len(r.images) != count || len(r.Figures) != count {
		u.Fatalf("want %d figures, got %d images and:\n%s", count, len(r.images), r.text)
	}
	for i, data := range r.images {
		picture, err := png.Decode(bytes.NewReader(data))
		u.must(err)
		if path := r.Figures[i].Path; u.read(path) != string(data) || !strings.Contains(r.text, "[figure: "+path+"]") {
			u.Errorf("image %d is not the file that the text names:\n%s", i, r.text)
		}
		all = append(all, picture)
	}
	return all
}

func TestChineseLabels(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.needs("matplotlib")
		c := u.serve("--mode", "read-only")
		c.python(`import sys; print([name for name in sys.modules if name.startswith(("matplotlib", "gb_"))])`).
			is("[]\n")
		if done, _ := u.entries(); len(done) != 0 {
			u.Errorf("a program that does not plot made %v", done)
		}

		// Missing glyphs would all be the same box. A style must not lose the fallback.
		r := c.python(`import matplotlib.pyplot as plt
plt.rcParams["font.family"] = "sans-serif"
for title in "月销量", "量销月":
    plt.figure(figsize=(2, 1))
    plt.title(title)
plt.show()`).succeeds().lacks("[stderr]")
		if u.pictures(r, 2); bytes.Equal(r.images[0], r.images[1]) {
			u.Error("different titles look the same")
		}
	})
}

func TestWhichFiguresComeBack(t *testing.T) {
	on(t, func(u *user) {
		u.needs("matplotlib")
		c := u.serve()
		r := c.python(`import matplotlib.pyplot as plt
def draw(width):
    figure = plt.figure(figsize=(width, 1))
    figure.add_axes((0, 0, 1, 1)).set_axis_off()
    return figure
draw(1); plt.show(); plt.savefig("shown.png")
draw(9); plt.close()
draw(2).show(); plt.close()
draw(3); plt.pause(0.01); plt.pause(0.01)
plt.figure()
draw(4); plt.figtext(0, 0, r"$\nonsense$")
draw(5)
raise SystemExit(3)`).fails("an open figure could not be drawn", "[exit code: 3]")
		for i, picture := range u.pictures(r, 4) {
			if got, want := picture.Bounds().Dx()/100, []int{1, 2, 3, 5}[i]; got != want {
				u.Errorf("figure %d is %d inches wide, not %d", i, got, want)
			}
		}
		if saved, err := png.DecodeConfig(strings.NewReader(u.read("shown.png"))); err != nil || saved.Width != 100 {
			u.Errorf("savefig after show wrote a picture %d wide: %v", saved.Width, err)
		}
	}, "native", "docker")
}

func TestFiguresAreBounded(t *testing.T) {
	u := newUser(t, "native")
	u.needs("matplotlib")
	r := u.serve().python(`import matplotlib.pyplot as plt, numpy
plt.figure(figsize=(300, 30), dpi=300).text(0, 0, "huge")
plt.gcf().text(1, 1, "huge")
plt.figure().add_subplot().text(1000, 0, "far away")
plt.figure(figsize=(19, 19)).figimage(numpy.random.default_rng(1).integers(256, size=(1900, 1900, 3), dtype="uint8"))
plt.show()
for n in range(20):
    plt.figure(figsize=(1, 1)).text(0, 0, n)
    plt.show()`).
		succeeds("[figure 3 was left out: it is over the limit of 8MiB", "[only the first 16 figures are returned]")
	for i, picture := range u.pictures(r, 15) {
		if size := picture.Bounds().Size(); size.X > 2000 || size.Y > 2000 || i < 2 && size.Y < 100 {
			t.Errorf("figure %d is %v", i, size)
		}
	}
}

func TestChineseLabelsInAVenv(t *testing.T) {
	u := newUser(t, "native")
	u.needs("matplotlib")
	u.host(systemPython, "-m", "venv", "--without-pip", "--system-site-packages", ".venv")
	const code = `import sys, matplotlib.pyplot as plt; plt.title("月销量"); print(sys.prefix)`
	u.cli(code).succeeds(u.path(".venv"), "[figure: "+u.state()).lacks("Warning")
}
