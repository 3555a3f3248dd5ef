name: Shared Planning Applications
split: held_out
organisation: a partnership of three district councils
summary: Three councils replace separate planning systems with one service for 7,200 applications a year. 38% of applications arrive invalid, and 2.4 million scanned documents must be moved.
budget: £2.9m, shared by population
deadline: the first council's contract ends in 12 months and the last in 30
rules: [Town and Country Planning Act 1990, UK GDPR, Procurement Act 2023, WCAG 2.2 AA]
conflict: The programme needs one common process to make its savings, while each planning committee insists on its own delegation rules.
variables:
  decision: one shared tenant or a separate tenant for each council
  process: validating and consulting on a planning application
  capability: planning case management and a public register
  ai_system: automatic redaction of public comments
  data_product: planning decisions with site boundaries
  domain: local development management
principles:
  - [Common unless the law differs, A local variation needs a statutory reason.]
  - [Data before documents, Capture facts as structured data at the source.]
  - [Decisions are public, The register shows what was decided and why.]
stakeholders:
  - [Partnership Board Chair, high, Each council faces a budget gap, Save £520k a year between the three]
  - [Chief Planning Officer, high, Slow decisions risk government intervention, Decide 85% of minor applications in eight weeks]
  - [Planning Committee Chair, high, Members fear losing local control, Keep each council's scheme of delegation]
  - [Data Protection Officer, medium, Signatures were published twice last year, Publish no personal contact detail]
  - [Local Agents' Forum Convenor, low, Each council asks for different drawings, Get a validation answer in three days]
requirements:
  BR: [Invalid applications fall from 38% to 15%., 85% of minor applications are decided in eight weeks., Three legacy contracts end without extension.]
  FR:
    - An applicant is told which documents the site and proposal need.
    - Constraints are found from the drawn site boundary.
    - Neighbours and statutory consultees are notified and given 21 days.
    - Comments are redacted and approved before publication.
    - A decision is routed by the deciding council's delegation rules.
  NFR-P: [A 50 MB drawing opens in 4 seconds.]
  NFR-A: [The register is available 99.8% of the time and outages extend consultations.]
  NFR-SEC: [Officers change only their own council's cases unless a case is shared.]
  INT: [Applications and fees arrive from the national planning portal., Addresses come from each council's gazetteer by property reference.]
  DR: [The statutory register is kept permanently., Commenters' contact details are deleted four years after the decision.]
entities:
  - [Site, "property reference, boundary, constraints", not personal, permanent]
  - [Application, "type, applicant, fee, valid date", personal, permanent]
  - [Comment, "author, stance, original and redacted text", personal, 4 years]
  - [Decision, "outcome, conditions, decided by", not personal, permanent]
components:
  - [Public register, web application with maps, 0.91, 0.62]
  - [Validation rules, rules shared between the councils, 0.74, 0.33]
  - [Case management, hosted planning product, 0.56, 0.60]
  - [Spatial data, PostGIS with national mapping, 0.34, 0.74]
  - [Document storage, cloud object store, 0.12, 0.92]
risks:
  - [A legacy supplier delays the data export, 4, 4, Agree the format and price in the first month]
  - [One council leaves after an election, 2, 5, Put exit costs in the partnership agreement]
  - [A missed consultation gets a decision quashed, 2, 4, Reconcile notices daily during migration]
decided: [Migrate one council at a time, a single cut-over, The contracts end on different dates]
offers:
  - [£380k a year, an established planning suite, its API is read-only]
  - [£260k a year, an open-source planning service with support, does not handle appeals or enforcement]
design_gap: Comments are published before their redaction has been approved.
