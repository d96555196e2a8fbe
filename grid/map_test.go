//go:build linux

package grid_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

type priceList struct {
	actors.NoUpdates
	prices map[string]int
}

type order struct {
	Item  string
	Count int
}

var quoter = actors.NewService("quote", func(_ context.Context, prices map[string]int) (*priceList, error) {
	return &priceList{prices: prices}, nil
})

func (p *priceList) Invoke(_ context.Context, o order) (int, error) {
	price, listed := p.prices[o.Item]
	if !listed {
		return 0, fmt.Errorf("no price for %q", o.Item)
	}
	return price * o.Count, nil
}

// prepare makes a command that ends with the test.
func (h *hosts) prepare(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.Context(), os.Args[0], args...)
	cmd.Env = h.env
	return cmd
}

// expect runs a command on some input, and checks its exit code, all its output and parts of its notes.
func (h *hosts) expect(args, input string, code int, output string, notes ...string) {
	h.Helper()
	var stdout, stderr strings.Builder
	cmd := h.prepare(strings.Fields(args)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = h.home, strings.NewReader(input), &stdout, &stderr
	_ = cmd.Run()
	right := cmd.ProcessState.ExitCode() == code && stdout.String() == output && (len(notes) > 0 || stderr.Len() == 0)
	for _, note := range notes {
		right = right && strings.Contains(stderr.String(), note)
	}
	if !right {
		h.Errorf("%s: %v, output %q, notes %q; want %d, %q, %q", args, cmd.ProcessState, &stdout, &stderr, code, output, notes)
	}
}

func (h *hosts) save(name, content string) {
	must(0, os.WriteFile(filepath.Join(h.home, name), []byte(content), 0o600))
}

func TestMapPrintsALineForEachTaskAndFailsIfOneDid(t *testing.T) {
	t.Parallel()
	h := newDurableHosts(t, 1)
	h.save("prices", "\ufeff{\r\n\"tea\": 3, \"café\": 4\r\n}\r\n")
	h.save("orders", "\ufeff{\"item\":\"tea\",\"count\":2}\r\n\r\n {\"Item\":\"café\",\"Count\":1}")
	h.save("broken", "{\n\"tea\": 3,\n}")
	h.expect("map quote --common prices orders", "", 0, "6\n4\n")
	h.expect("map quote --common prices", "\n"+`{"Item":"rum"}`+"\n\n"+`{"Itme":"tea"}`+"\nnull\n{\n"+`{"Item":"tea","Count":1}`, 1, "null\nnull\nnull\nnull\n3\n",
		`line 2: no price for "rum"`, `line 4: its input: json: unknown field "Itme"`, "line 5: its input: it is null", "line 6: ", "4 of 5 tasks failed")
	h.expect("map double", "1\n\xe9\n3\n", 1, "2\n", "line 2: it is not UTF-8")
	h.expect("map quote --common broken orders", "", 1, "", "--common: broken: line 3: ")
	h.expect("map quota orders", "", 5, "", `service "quota" is on no node`)
}

func TestMapShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("there are no terminals: %v", err)
	}
	defer screen.Close()
	locked, number, size := int32(0), uint32(0), [4]uint16{24, 100}
	for request, value := range map[uintptr]unsafe.Pointer{
		syscall.TIOCSPTLCK: unsafe.Pointer(&locked), syscall.TIOCGPTN: unsafe.Pointer(&number), syscall.TIOCSWINSZ: unsafe.Pointer(&size),
	} {
		if _, _, failure := syscall.Syscall(syscall.SYS_IOCTL, screen.Fd(), request, uintptr(value)); failure != 0 {
			t.Fatal(failure)
		}
	}
	terminal := must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0))

	h := newDurableHosts(t, 1)
	h.save("numbers", "500\n\"five\"\n600\n")
	cmd := h.prepare("map", "double", filepath.Join(h.home, "numbers"))
	cmd.Stdout, cmd.Stderr = terminal, terminal
	must(0, errors.Join(cmd.Start(), terminal.Close()))
	shown, _ := io.ReadAll(screen) // it ends with an error
	for _, want := range []string{"1000\r\n", "1200\r\n", "line 2: ", "3 / 3 tasks", "1 of 3 tasks failed"} {
		if !bytes.Contains(shown, []byte(want)) {
			t.Errorf("%q is not in %q", want, shown)
		}
	}
	if cmd.Wait() == nil {
		t.Error("it has succeeded")
	}
}

func TestSessionsListsShowsPrintsAndCancels(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newDurableHosts(t, 1)
	c := h.client()
	h.save("prices", `{"tea": 3}`)
	h.expect("map quote --common prices --durable night --priority 7", `{"Item":"tea","Count":2}`+"\n"+`{"Item":"rum"}`, 0, "", `2 tasks are stored as "night"`)
	h.expect("map double --durable night", "1", 1, "", "exists already")
	h.expect("sessions results night", "", 1,
		`{"index":0,"value":6,"node":"node0"}`+"\n"+`{"index":1,"error":"no price for \"rum\"","node":"node0"}`+"\n", "1 of 2 tasks failed")
	var shown client.SessionStatus
	must(0, json.Unmarshal([]byte(must(h.command("sessions", "show", "night", "--json"))), &shown))
	if shown.Priority != 7 || shown.Uncollected != 2 || shown.Progress != (client.Progress{Submitted: 2, Done: 1, Failed: 1}) {
		t.Errorf("shown: %+v", shown)
	}

	plain := must(client.Open(ctx, c, doubler, actors.None{}))
	rows := strings.Split(strings.Join(strings.FieldsFunc(must(h.command("sessions")), func(r rune) bool { return r == ' ' }), " "), "\n")
	if len(rows) != 4 || !strings.HasPrefix(rows[1], shown.ID+" night quote finished 7 1 2 0 1 1 ") || !strings.Contains(rows[2], " - double idle ") {
		t.Fatalf("listed: %q", rows)
	}
	h.expect("sessions cancel night typo "+strings.Fields(rows[2])[0], "", 5, "", `session "typo": not found`)
	if _, err := plain.Call(ctx, 1); !errors.Is(err, client.ErrClosed) {
		t.Errorf("a cancelled session gave %v", err)
	}
	h.expect("sessions list --json", "", 0, "[]\n")
}

func TestADurableMapStoresAllItsLinesOrNone(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newDurableHosts(t, 1)
	c := h.client()
	h.expect("map double --durable job", "1\n2,\n3\n", 1, "", "line 2: it is not one JSON value", "nothing is stored")

	cmd := h.prepare("map", "double", "--durable", "job")
	input := must(cmd.StdinPipe())
	must(0, cmd.Start())
	must(io.WriteString(input, "1000\n"))
	eventually(t, "the first line is stored", func() bool {
		found, _ := c.FindSession(ctx, "job")
		return found.Submitted == 1
	})
	must(0, cmd.Process.Signal(os.Interrupt))
	if err, left := cmd.Wait(), must(c.Sessions(ctx)); err == nil || len(left) > 0 {
		t.Errorf("after an interrupt: %v, and %+v is left", err, left)
	}
}
