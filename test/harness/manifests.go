package harness

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsac "k8s.io/apiextensions-apiserver/pkg/client/applyconfiguration/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	appsac "k8s.io/client-go/applyconfigurations/apps/v1"
	batchac "k8s.io/client-go/applyconfigurations/batch/v1"
	coreac "k8s.io/client-go/applyconfigurations/core/v1"
	metaac "k8s.io/client-go/applyconfigurations/meta/v1"
)

const (
	// AnyNamespace stands for a spec's namespace, until JoinManifests fills that in.
	AnyNamespace = "$NS"
	// FirstContainer starts the path of a field of a workload's first container.
	FirstContainer = "spec.template.spec.containers.0."
)

// A small application, for specs that need objects of several kinds.
var (
	WebDeploymentYAML = YAMLOf(deploymentOf("web", 0, mainContainer().WithEnv(
		coreac.EnvVar().WithName("A").WithValue("a"), coreac.EnvVar().WithName("B").WithValue("b"))))
	WebServiceYAML = YAMLOf(coreac.Service("web", AnyNamespace).WithSpec(coreac.ServiceSpec().
			WithSelector(map[string]string{"app": "web"}).WithPorts(coreac.ServicePort().WithName("http").WithPort(80))))
	LoginSecretYAML = YAMLOf(coreac.Secret("login", AnyNamespace).WithStringData(map[string]string{"password": "first"}))
)

// ConfigMapManifest has one entry, named "key".
func ConfigMapManifest(name, value string) *coreac.ConfigMapApplyConfiguration {
	return coreac.ConfigMap(name, AnyNamespace).WithData(map[string]string{"key": value})
}

// ConfigMapYAML is ConfigMapManifest as text.
func ConfigMapYAML(name, value string) string { return YAMLOf(ConfigMapManifest(name, value)) }

// HeldConfigMapYAML is a ConfigMap that a finalizer keeps from going.
func HeldConfigMapYAML(name string) string {
	return YAMLOf(ConfigMapManifest(name, "1").WithFinalizers("example.test/hold"))
}

// ManyConfigMaps are named <prefix>0, <prefix>1 and so on.
func ManyConfigMaps(prefix string, count int) (manifests []string) {
	for i := range count {
		manifests = append(manifests, ConfigMapYAML(fmt.Sprint(prefix, i), "1"))
	}
	return manifests
}

// DeploymentManifest has one container, named "main", and selects the label app=<name>.
// With no replicas, MakeAvailable is enough for it to count as rolled out.
func DeploymentManifest(name string, replicas int) *appsac.DeploymentApplyConfiguration {
	return deploymentOf(name, replicas, mainContainer())
}

// DeploymentYAML is DeploymentManifest as text.
func DeploymentYAML(name string, replicas int) string {
	return YAMLOf(DeploymentManifest(name, replicas))
}

// WorkloadOfKind is DeploymentYAML, without a replica count, for the other kinds of the group apps.
func WorkloadOfKind(kind, name string) string {
	workload := DeploymentManifest(name, 0).WithKind(kind)
	workload.Spec.Replicas = nil
	return YAMLOf(workload)
}

func deploymentOf(name string, replicas int, container *coreac.ContainerApplyConfiguration) *appsac.DeploymentApplyConfiguration {
	labels := map[string]string{"app": name}
	return appsac.Deployment(name, AnyNamespace).WithSpec(appsac.DeploymentSpec().
		WithReplicas(int32(replicas)).
		WithSelector(metaac.LabelSelector().WithMatchLabels(labels)).
		WithTemplate(coreac.PodTemplateSpec().WithLabels(labels).WithSpec(coreac.PodSpec().WithContainers(container))))
}

func mainContainer() *coreac.ContainerApplyConfiguration {
	return coreac.Container().WithName("main").WithImage("app:1")
}

// OneShotJobYAML is a Job whose Pod is not restarted.
func OneShotJobYAML(name string) string {
	pod := coreac.PodSpec().WithRestartPolicy(corev1.RestartPolicyNever).WithContainers(mainContainer())
	return YAMLOf(batchac.Job(name, AnyNamespace).WithSpec(batchac.JobSpec().WithTemplate(coreac.PodTemplateSpec().WithSpec(pod))))
}

// PortServiceYAML is a Service with one port and no selector.
func PortServiceYAML(name string, port int) string {
	return YAMLOf(coreac.Service(name, AnyNamespace).WithSpec(coreac.ServiceSpec().WithPorts(coreac.ServicePort().WithPort(int32(port)))))
}

// BareNamespaceYAML is a Namespace with nothing but its name.
func BareNamespaceYAML(name string) string { return YAMLOf(coreac.Namespace(name)) }

// BareClaimYAML is a PersistentVolumeClaim of 1Gi.
func BareClaimYAML(name, accessMode string) string {
	return YAMLOf(coreac.PersistentVolumeClaim(name, AnyNamespace).WithSpec(coreac.PersistentVolumeClaimSpec().
		WithAccessModes(corev1.PersistentVolumeAccessMode(accessMode)).
		WithResources(coreac.VolumeResourceRequirements().WithRequests(corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}))))
}

// WidgetCRDManifest defines the namespaced kind Widget of <group>/v1, which takes any field.
func WidgetCRDManifest(group string) *apiextensionsac.CustomResourceDefinitionApplyConfiguration {
	anyField := apiextensionsac.JSONSchemaProps().WithType("object").WithXPreserveUnknownFields(true)
	return apiextensionsac.CustomResourceDefinition("widgets." + group).WithSpec(apiextensionsac.CustomResourceDefinitionSpec().
		WithGroup(group).
		WithScope(apiextensionsv1.NamespaceScoped).
		WithNames(apiextensionsac.CustomResourceDefinitionNames().WithKind("Widget").WithPlural("widgets")).
		WithVersions(apiextensionsac.CustomResourceDefinitionVersion().WithName("v1").WithServed(true).WithStorage(true).
			WithSubresources(apiextensionsac.CustomResourceSubresources().WithStatus(apiextensionsv1.CustomResourceSubresourceStatus{})).
			WithSchema(apiextensionsac.CustomResourceValidation().WithOpenAPIV3Schema(anyField))))
}

// WidgetCRDYAML is WidgetCRDManifest as text.
func WidgetCRDYAML(group string) string { return YAMLOf(WidgetCRDManifest(group)) }

// WidgetYAML is an instance of WidgetCRDYAML, with spec.size 1.
func WidgetYAML(group, name string) string {
	widget := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"size": 1}}}
	widget.SetAPIVersion(group + "/v1")
	widget.SetKind("Widget")
	widget.SetNamespace(AnyNamespace)
	widget.SetName(name)
	return YAMLOf(widget.Object)
}
