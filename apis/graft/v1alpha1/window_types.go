package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ChangeWindow says when the ManagedResourceSets of its namespace may change a Target. Outside
// its windows a Target gets no new revision or values, and no Set deletes its objects there.
// Drift is still repaired. A window on a lent Target binds the tenants' Sets too.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=graft
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name="From",type=string,JSONPath=`.spec.from`
// +kubebuilder:printcolumn:name="Until",type=string,JSONPath=`.spec.until`
// +kubebuilder:printcolumn:name="Schedule",type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name="Duration",type=string,JSONPath=`.spec.duration`
// +kubebuilder:printcolumn:name="Zone",type=string,JSONPath=`.spec.timeZone`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.spec.reason`
type ChangeWindow struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says when, and for which Targets and Sets.
	// +kubebuilder:validation:XValidation:rule="has(self.schedule) != (has(self.from) || has(self.until))",message="set either from and until, or schedule and duration"
	// +kubebuilder:validation:XValidation:rule="has(self.schedule) == has(self.duration)",message="schedule and duration go together"
	// +kubebuilder:validation:XValidation:rule="has(self.schedule) || !has(self.timeZone)",message="timeZone goes with schedule; from and until carry their own offset"
	// +kubebuilder:validation:XValidation:rule="!has(self.from) || !has(self.until) || self.from < self.until",message="until must be after from"
	Spec ChangeWindowSpec `json:"spec"`
}

// ChangeWindowList is a list of ChangeWindows.
//
// +kubebuilder:object:root=true
type ChangeWindowList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ChangeWindow `json:"items"`
}

// ChangeWindowSpec says when, and for which Targets and Sets. A window that graft cannot read denies.
type ChangeWindowSpec struct {
	// type is Deny or Allow. Deny wins. Where any Allow applies, one of them must be open.
	Type WindowType `json:"type"`
	// targetSelector picks Targets of this namespace by their labels. When unset, it picks all.
	// +optional
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, (has(e.values) && size(e.values) > 0) ? e.operator in ['In', 'NotIn'] : e.operator in ['Exists', 'DoesNotExist'])",message="an operator is In or NotIn with values, or Exists or DoesNotExist without"
	TargetSelector metav1.LabelSelector `json:"targetSelector,omitzero"`
	// setSelector picks Sets of this namespace by their labels. When unset, it picks all. A tenant chooses
	// its own labels, so every Deny binds its Sets, and every Allow that picks a Set without labels.
	// +optional
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, (has(e.values) && size(e.values) > 0) ? e.operator in ['In', 'NotIn'] : e.operator in ['Exists', 'DoesNotExist'])",message="an operator is In or NotIn with values, or Exists or DoesNotExist without"
	SetSelector metav1.LabelSelector `json:"setSelector,omitzero"`
	// from is when a single window starts, such as 2026-12-20T00:00:00+01:00. When only until is set, it has started.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$`
	From *metav1.Time `json:"from,omitempty"`
	// until is when it ends. When only from is set, it lasts until it is deleted.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$`
	Until *metav1.Time `json:"until,omitempty"`
	// schedule is when a recurring window starts, as five cron fields: minute, hour, day of the month,
	// month, and day of the week, where Sunday is 0 or 7. A range may wrap, as in fri-mon. If neither day
	// is *, one of them has to match. A start that the clocks skip comes when they have jumped, and one that
	// they repeat comes the first time.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="!self.contains('=')",message="must not name a zone: set timeZone"
	// +kubebuilder:validation:XValidation:rule="self.contains('=') || self.matches('^ *[^ =]+( +[^ =]+){4} *$')",message="must be five cron fields with spaces between them, such as '0 22 * * mon-fri': minute, hour, day of the month, month and day of the week"
	// +kubebuilder:validation:XValidation:rule="!self.matches('^ *[^ =]+( +[^ =]+){4} *$') || self.matches('(?i)^ *([^ ]+ +){0}([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?(,([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?)*( |$)')",message="the minute, its first field, takes 0-59, as *, a value, a range or a list, with an optional /step above 0"
	// +kubebuilder:validation:XValidation:rule="!self.matches('^ *[^ =]+( +[^ =]+){4} *$') || self.matches('(?i)^ *([^ ]+ +){1}([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?(,([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?)*( |$)')",message="the hour, its second field, takes 0-23, as *, a value, a range or a list, with an optional /step above 0"
	// +kubebuilder:validation:XValidation:rule="!self.matches('^ *[^ =]+( +[^ =]+){4} *$') || self.matches('(?i)^ *([^ ]+ +){2}([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?)*( |$)')",message="the day of the month, its third field, takes 1-31, as *, a value, a range or a list, with an optional /step above 0"
	// +kubebuilder:validation:XValidation:rule="!self.matches('^ *[^ =]+( +[^ =]+){4} *$') || self.matches('(?i)^ *([^ ]+ +){3}([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?)*( |$)')",message="the month, its fourth field, takes 1-12 or jan-dec, as *, a value, a range or a list, with an optional /step above 0"
	// +kubebuilder:validation:XValidation:rule="!self.matches('^ *[^ =]+( +[^ =]+){4} *$') || self.matches('(?i)^ *([^ ]+ +){4}([*?]|(0?[0-7]|sun|mon|tue|wed|thu|fri|sat)(-(0?[0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?(,([*?]|(0?[0-7]|sun|mon|tue|wed|thu|fri|sat)(-(0?[0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?)*( |$)')",message="the day of the week, its fifth field, takes 0-7 or sun-sat, as *, a value, a range or a list, with an optional /step above 0"
	Schedule string `json:"schedule,omitempty"`
	// duration is how long it lasts by the clocks of timeZone: from 22:00, 8h ends at 06:00, also in a night in which they change.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be a positive duration in h, m or s, such as 48h"
	Duration *metav1.Duration `json:"duration,omitempty"`
	// timeZone is the schedule's, by its name in the IANA database, such as Europe/Berlin. When unset, it is UTC.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z][-A-Za-z0-9_+/]*$') && self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",message="must be the name of a time zone, such as Europe/Berlin"
	TimeZone string `json:"timeZone,omitempty"`
	// reason is shown to those whose rollouts wait, tenants included.
	// +optional
	// +kubebuilder:validation:MaxLength=200
	Reason string `json:"reason,omitempty"`
}

// WindowType says whether a ChangeWindow forbids or allows changes while it lasts.
//
// +kubebuilder:validation:Enum=Deny;Allow
type WindowType string

// The types of a ChangeWindow.
const (
	WindowDeny  WindowType = "Deny"
	WindowAllow WindowType = "Allow"
)
