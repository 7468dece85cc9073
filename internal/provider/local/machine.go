package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
)

// machine is one client's folder.
type machine struct{ name, dir string }

const (
	// recordFile is also a lock that the client holds as long as it lives, which tells it from a
	// later process with the same id.
	recordFile = "instance.json"
	pidFile    = "pid"
	configFile = "client.hcl"
	extraFile  = "extra.hcl"
	logFile    = "client.log"
	dataDir    = "data"
	// mountsDir is one that newer agents want beside dataDir. Older ones refuse the setting that would move it.
	mountsDir = "alloc_mounts"
	// stateDir, under dataDir, is where an agent looks for tokenFile.
	stateDir  = "client"
	tokenFile = stateDir + "/intro_token.jwt"

	// nobody runs the clients when Neap is root. As root they would make cgroups on the host.
	nobody = 65534
)

func (m machine) path(name string) string { return filepath.Join(m.dir, name) }

// stored is the form of a client's record.
type stored struct {
	Format   int            `json:"format"`
	Instance cloud.Instance `json:"instance"`
}

func (m machine) record() (cloud.Instance, error) {
	var record stored
	data, err := os.ReadFile(m.path(recordFile))
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	if err == nil && record.Format != 1 {
		err = fmt.Errorf("%s has format %d, and this release reads 1", m.path(recordFile), record.Format)
	}
	return record.Instance, err
}

// pid is 0 until the client has been started.
func (m machine) pid() int {
	text, _ := os.ReadFile(m.path(pidFile))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

func (m machine) held() bool {
	file, err := os.Open(m.path(recordFile))
	if err != nil {
		return false
	}
	defer file.Close()
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// running does not go by the lock alone, because tasks inherit it and can outlive a client that crashes.
func (m machine) running() bool {
	if !m.held() {
		return false
	}
	pid := m.pid()
	group, err := syscall.Getpgid(pid)
	return pid == 0 || err == nil && group == pid
}

func (m machine) start(config Config, instance cloud.Instance, size corev1.ResourceList, labels map[string]string, token cloud.Secret) error {
	agent, err := m.agentConfig(config, instance, size, labels)
	if err != nil {
		return err
	}
	record, err := json.Marshal(stored{Format: 1, Instance: instance})
	if err != nil {
		return err
	}
	err = errors.Join(os.MkdirAll(m.path(dataDir), 0o755), os.MkdirAll(m.path(mountsDir), 0o711),
		os.WriteFile(m.path(configFile), agent, 0o644), os.WriteFile(m.path(extraFile), append([]byte("\n"), config.extra...), 0o644),
		os.WriteFile(m.path(recordFile), record, 0o644))
	if err == nil && token != "" {
		err = m.leaveToken(token)
	}
	attributes := &syscall.SysProcAttr{Setsid: true}
	if err == nil && os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		config.Program, err = withinReach(config.Program, config.Dir)
		err = errors.Join(err, os.Chown(m.path(dataDir), nobody, nobody), os.Chown(m.path(mountsDir), nobody, nobody))
	}
	if err != nil {
		return err
	}
	return m.spawn(config.Program, attributes)
}

// leaveToken uses a file, because tasks would inherit a variable, and every user can read a flag.
func (m machine) leaveToken(token cloud.Secret) error {
	// After an interrupted start the folder is the clients' own, so no link may lead out of it.
	data, err := os.OpenRoot(m.path(dataDir))
	if err != nil {
		return err
	}
	defer data.Close()
	err = errors.Join(data.MkdirAll(stateDir, 0o700), data.WriteFile(tokenFile, []byte(token), 0o600))
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	return errors.Join(data.Lchown(tokenFile, nobody, nobody), data.Lchown(stateDir, nobody, nobody))
}

func (m machine) spawn(program string, attributes *syscall.SysProcAttr) error {
	const appending = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	lock, err := os.Open(m.path(recordFile))
	if err != nil {
		return err
	}
	defer lock.Close()
	pid, err := os.OpenFile(m.path(pidFile), appending, 0o644)
	if err != nil {
		return err
	}
	defer pid.Close()
	log, err := os.OpenFile(m.path(logFile), appending, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	// The client writes its own id, so that none is lost if this process is killed just now.
	cmd := exec.Command("/bin/sh", "-c", `echo $$ >&4; exec "$@" 4>&-`, "sh",
		program, "agent", "-config", m.path(configFile), "-config", m.path(extraFile))
	cmd.Dir = m.dir
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.ExtraFiles = []*os.File{lock, pid}
	cmd.SysProcAttr = attributes
	// Tasks inherit the client's environment, so it gets none of Neap's tokens.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + m.path(dataDir), "TMPDIR=" + m.path(dataDir)}
	if err := cmd.Start(); err != nil {
		return &cloud.Error{Kind: cloud.Invalid, Message: fmt.Sprintf("start a client in %s, which it must be able to enter: %v", m.dir, err)}
	}
	go func() { _ = cmd.Wait() }() // Its log says why a client ended.
	return nil
}

// withinReach copies the program into the folder, because root's own may be closed to the clients' user.
func withinReach(program, dir string) (string, error) {
	source, err := os.Stat(program)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, fmt.Sprintf("nomad.%x", source.ModTime().Unix()))
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	content, err := os.ReadFile(program)
	if err == nil {
		// No child may be forked while the copy is open for writing, or it could not be run.
		syscall.ForkLock.RLock()
		err = os.WriteFile(path+".part", content, 0o755)
		syscall.ForkLock.RUnlock()
	}
	if err != nil {
		return "", err
	}
	return path, os.Rename(path+".part", path)
}

func (m machine) kill(ctx context.Context) error {
	if err := until(ctx, func() bool { return m.pid() != 0 || !m.held() }); err != nil {
		return err
	}
	if m.running() {
		for _, pid := range freeze(m.pid()) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It fails only if the process has just ended.
		}
		if err := until(ctx, func() bool { return !m.running() }); err != nil {
			return err
		}
	}
	_ = os.RemoveAll(m.path(dataDir)) // What a dying task still writes goes with the record.
	return nil
}

// freeze stops a process and, on Linux, its descendants, so that none starts another, and returns
// them. Nomad gives each task a process group of its own, so one signal would not reach them.
func freeze(pid int) []int {
	family := []int{pid}
	_ = syscall.Kill(pid, syscall.SIGSTOP)
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(field); err == nil {
				family = append(family, freeze(child)...)
			}
		}
	}
	return family
}
