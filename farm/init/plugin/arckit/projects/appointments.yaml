name: Outpatient Appointment Booking
split: held_in
organisation: an acute hospital trust with three sites
summary: Patients book, move and cancel outpatient appointments online. Today 410,000 appointments a year are arranged by letter and telephone, and 9.4% are missed.
budget: £2.1m over three years
deadline: live in two specialities before the winter of the second year
rules: [UK GDPR, DCB0129 and DCB0160 clinical safety, Data Security and Protection Toolkit, WCAG 2.2 AA]
conflict: Finance wants to close the telephone line to bank the savings, while the patient panel wants it kept for the one patient in five who is not online.
variables:
  decision: whether slots are held in the booking service or read live from the patient administration system
  process: moving an appointment
  capability: patient appointment booking and reminders
  ai_system: missed-appointment prediction model
  data_product: outpatient attendance
  domain: digital outpatient care
principles:
  - [Clinical safety first, No release goes live without a signed clinical safety case.]
  - [One patient record, The patient administration system is the master of demographics and appointments.]
  - [No one left offline, Every online task has an assisted route.]
stakeholders:
  - [Chief Operating Officer, high, The 18-week waiting standard is being missed, Cut missed appointments from 9.4% to 6% in 18 months]
  - [Director of Finance, high, Postage and call handling cost £780k a year, Save £450k a year from year three]
  - [Clinical Safety Officer, high, A lost booking can delay a cancer diagnosis, No unbooked urgent referral older than two days]
  - [Booking Centre Manager, medium, Callers wait 14 minutes and staff fear for their jobs, Answer 90% of calls in three minutes]
  - [Patient Panel Chair, low, Letters arrive after the appointment, Give every patient 21 days of notice in the format they chose]
requirements:
  BR: [Missed appointments fall to 6% within 18 months of launch., At least 60% of routine bookings are made without staff., Letters fall by 70% without loss of access.]
  FR:
    - A patient sees the free slots for their referral and books one.
    - A patient moves or cancels an appointment up to 24 hours before it.
    - Reminders are sent seven days and two days ahead by the patient's chosen channel.
    - A cancelled slot is offered to the waiting list in order of clinical priority.
    - A carer with recorded consent acts for a patient.
  NFR-P: [Slot search answers in 2 seconds for 95% of requests with 800 people online.]
  NFR-A: [The service is available 99.9% of each month and loses no confirmed booking.]
  NFR-SEC: [Patients sign in with a verified identity and every view of a record is logged.]
  INT: [Bookings reach the patient administration system as HL7 v2 messages within 30 seconds., Referrals are read from the national referral service over FHIR R4.]
  DR: [Appointment history is kept for eight years., Contact preferences and accessibility needs are held with the date of consent.]
entities:
  - [Patient, "NHS number, name, date of birth, contact preferences", special category, 8 years]
  - [Referral, "speciality, priority, received date", special category, 8 years]
  - [Appointment, "slot, status, booked by", special category, 8 years]
  - [Reminder, "channel, sent time, delivery status", personal, 13 months]
components:
  - [Patient portal, server-rendered web application, 0.92, 0.58]
  - [Slot allocation, rules service built in house, 0.70, 0.36]
  - [Reminder messaging, national notification service, 0.55, 0.82]
  - [Integration engine, licensed HL7 broker, 0.35, 0.66]
  - [Hosting, public cloud in a UK region, 0.10, 0.90]
risks:
  - [The patient administration system cannot take live bookings at peak, 4, 4, Load-test its interface in alpha]
  - [Two patients are given the same slot, 2, 5, Confirm a booking only after the master record accepts it]
  - [Older patients lose access, 3, 4, Keep the telephone route and monitor uptake by age]
decided: [Use the national patient login, building our own accounts, It brings verified identity at no licence cost]
offers:
  - [£310k a year, a patient portal used by eleven trusts, no carer access]
  - [£240k a year, a booking engine with waiting-list offers, supports FHIR only and no HL7 v2]
design_gap: The design has no queue for bookings made while the patient administration system is down.
