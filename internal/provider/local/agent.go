package local

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"runtime"
	"strconv"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/nomad"
)

// coreMHz is the clock rate that a client claims for each core of its machine type.
const coreMHz = 2500

// agentTemplate keeps a client from reaching anything but its server. Consul is polled and
// Docker is dialled whatever their switches say, so both are pointed at sockets that do not exist.
var agentTemplate = template.Must(template.New("").Funcs(template.FuncMap{"quote": quote}).Parse(`
name                 = {{quote .Name}}
region               = {{quote .Region}}
datacenter           = {{quote .Datacenter}}
data_dir             = {{quote .Data}}
bind_addr            = "127.0.0.1"
disable_update_check = true

ports { http = {{.Port}} }

advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}

vault { enabled = false }

consul {
  address          = {{quote (print "unix://" .Data "/no-consul.sock")}}
  auto_advertise   = false
  client_auto_join = false
  server_auto_join = false
}

plugin "docker" {
  config { endpoint = {{quote (print "unix://" .Data "/no-docker.sock")}} }
}

plugin "raw_exec" {
  config { enabled = true }
}

client {
  enabled           = true
  servers           = [{{quote .Server}}]
  node_class        = {{quote .Class}}
  node_pool         = {{quote .NodePool}}
  network_interface = {{quote .Loopback}}
  cpu_total_compute = {{.MHz}}
  memory_total_mb   = {{.Memory}}
  reservable_cores  = "0-{{.LastCore}}"

  options {
    "driver.allowlist"     = "raw_exec"
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault,bridge,cni,plugins_cni"
  }

  meta {
{{- range $key, $value := .Meta}}
    {{quote $key}} = {{quote $value}}
{{- end}}
  }
}
`))

// quote also escapes "$", with which HCL would begin an interpolation.
func quote(text string) string { return strings.ReplaceAll(strconv.Quote(text), "$", `\u0024`) }

func (m machine) agentConfig(config Config, instance cloud.Instance, size corev1.ResourceList, labels map[string]string) ([]byte, error) {
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	millicores := size.Cpu().MilliValue()
	meta := maps.Clone(labels)
	maps.DeleteFunc(meta, func(key, _ string) bool {
		return key == nomad.LabelClass || key == nomad.LabelDatacenter || key == nomad.LabelNodePool || key == "driver.raw_exec"
	})
	maps.Copy(meta, map[string]string{
		nomad.MetaProviderID:    instance.ID,
		nomad.MetaCores:         fmt.Sprint(float64(millicores) / 1000),
		model.LabelInstanceType: instance.MachineType,
		model.LabelZone:         instance.Zone,
		model.LabelCapacityType: string(instance.CapacityType),
	})
	loopback := "lo"
	if runtime.GOOS != "linux" {
		loopback = "lo0"
	}
	var text bytes.Buffer
	err = agentTemplate.Execute(&text, struct {
		Name, Region, Datacenter, Class, NodePool, Data, Server, Loopback string
		Port, MHz, Memory, LastCore                                       int64
		Meta                                                              map[string]string
	}{
		Name: cmp.Or(instance.Pool, "local") + "-" + m.name, Region: cmp.Or(config.Region, "global"),
		Datacenter: cmp.Or(labels[nomad.LabelDatacenter], "dc1"), Class: labels[nomad.LabelClass], NodePool: labels[nomad.LabelNodePool],
		Data: m.path(dataDir), Server: config.Server, Loopback: loopback,
		Port: port, MHz: millicores * coreMHz / 1000, Memory: size.Memory().Value() >> 20, LastCore: max(0, millicores/1000-1),
		Meta: meta,
	})
	return text.Bytes(), err
}

// freePort looks below the ports that the kernel hands out, one of which might be taken before the client is up.
func freePort() (port int64, err error) {
	for range 100 {
		port = 10000 + rand.Int64N(10000)
		var listener net.Listener
		listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}
