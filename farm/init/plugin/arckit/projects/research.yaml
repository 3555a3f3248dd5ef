name: Trusted Research Environment
split: sealed
organisation: a university medical school and two partner institutes
summary: Approved researchers analyse the genomes and health records of 140,000 volunteers without taking the data away. Today 60 projects hold their own copies, 3 PB in all, on departmental servers.
budget: £5.2m for four years, after which it must pay for itself
deadline: accredited in 15 months, or the health data agreement lapses
rules: [UK GDPR, Five Safes framework, ISO 27001, research ethics approval]
conflict: Researchers want to install any package from the internet, while information governance wants no route out of the environment.
variables:
  decision: the campus cluster or public cloud for genome analysis
  process: checking and releasing a research output
  capability: secure research workspaces with batch computing
  ai_system: disclosure risk classifier for research outputs
  data_product: consented cohort phenotypes
  domain: health data research
principles:
  - [Bring the code to the data, Records of individuals never leave the environment.]
  - [Consent can change, A withdrawal reaches every project.]
  - [Results can be reproduced, Data releases and tools are versioned and citable.]
stakeholders:
  - [Dean of Medicine, high, £30m of grants depend on the health data agreement, Gain accreditation within 15 months]
  - [Head of Information Governance, high, No one knows where all the copies are, Delete every departmental copy in two years]
  - [Principal Investigator, medium, Access takes five months of a three-year grant, Start work within 20 days of applying]
  - [Research Computing Manager, medium, One careless job can spend a year's budget, Recover 90% of costs from grants]
  - [Participant Panel Chair, medium, Volunteers worry about commercial use, Publish every project and its purpose]
requirements:
  BR: [The environment is accredited before the agreement lapses., All 60 projects move in and delete their copies., Charges cover running costs by year five.]
  FR:
    - A committee approves each project's people, purpose and data fields.
    - Each project gets an isolated workspace with R, Python and a batch queue.
    - Two checkers approve every file that leaves.
    - A participant's withdrawal is applied to all workspaces in 28 days.
    - A project's jobs stop when its budget is spent.
  NFR-P: [An association study over the whole cohort finishes in 12 hours.]
  NFR-A: [Workspaces are available 99.5% of the time and source data has a copy at a second site.]
  NFR-SEC: [Workspaces have no internet access and each project has its own pseudonyms.]
  INT: [Hospital records arrive quarterly through a linkage service., Researchers sign in through their own institution with a second factor.]
  DR: [Each data release is frozen and kept for ten years., Identifiers are held by the linkage service alone.]
entities:
  - [Participant, "pseudonym, consent version, withdrawal date", special category, length of the study]
  - [Genome, "sample, pipeline version, variants", special category, length of the study]
  - [Project, "purpose, members, approved fields, budget", personal, 10 years]
  - [Output request, "files, checkers, verdict", personal, 10 years]
components:
  - [Research desktop, virtual desktops, 0.90, 0.70]
  - [Output airlock, review workflow built in house, 0.71, 0.35]
  - [Consent propagation, prototype service, 0.52, 0.15]
  - [Batch computing, workflow engine on a scheduler, 0.33, 0.64]
  - [Archive storage, tiered object store, 0.11, 0.86]
risks:
  - [A trained model leaks participants' data, 3, 5, Treat model weights as records of individuals]
  - [Researchers keep their old copies, 4, 4, Give new releases only to projects that prove deletion]
  - [Income does not cover storage after the grant, 3, 4, Move raw reads to cold storage after a year]
decided: [Offer packages from a scanned internal mirror, filtered internet access, It leaves no route out for data]
offers:
  - [£720k a year, a managed research platform with an airlock, cannot apply withdrawals to running projects]
  - [£480k a year, support for an open-source environment, has no budget limits for projects]
design_gap: All projects share the same pseudonyms, so their data can be joined.
