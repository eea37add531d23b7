//! The bridge's Kerberos login (RFC 4752), by the system's GSSAPI library.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::Arc;

use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::credential::Cred;
use libgssapi::error::{Error, MajorFlags};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE};
use libgssapi_sys as sys;
use tokio::sync::Mutex;

use crate::config::security::Kerberos;

/// No security layer, and so no buffer for one.
const NO_LAYER: [u8; 4] = [1, 0, 0, 0];

pub(super) struct Tickets {
    pub settings: Kerberos,
    /// A KDC that hangs then takes one thread, and not one for each connection.
    turn: Arc<Mutex<()>>,
}

pub(super) struct Exchange(ClientCtx);

impl Tickets {
    pub fn new(settings: Kerberos) -> Self {
        Self { settings, turn: Arc::default() }
    }

    /// Also gives the first message. The library keeps the tickets, and renews them from the keytab.
    pub async fn start(&self, host: &str) -> Result<(Exchange, Vec<u8>), String> {
        let (settings, turn) = (self.settings.clone(), self.turn.clone().lock_owned().await);
        let service = format!("{}@{host}", settings.service);
        let start = move || {
            let _turn = turn;
            let own = credentials(&settings)?;
            let broker =
                Name::new(service.as_bytes(), Some(GSS_NT_HOSTBASED_SERVICE)).map_err(words)?;
            let flags = CtxFlags::GSS_C_MUTUAL_FLAG | CtxFlags::GSS_C_INTEG_FLAG;
            let mut context = ClientCtx::new(Some(own), broker, flags, Some(GSS_MECH_KRB5));
            let first = context.step(None, None).map_err(words)?;
            Ok((Exchange(context), first.map_or(Vec::new(), |token| token.to_vec())))
        };
        tokio::task::spawn_blocking(start).await.unwrap_or(Err("the bridge is stopping".into()))
    }
}

impl Exchange {
    /// Gives the answer to the broker's message, and whether it is the last.
    pub fn step(&mut self, challenge: &[u8]) -> Result<(Vec<u8>, bool), String> {
        if !self.0.is_complete() {
            let token = self.0.step(Some(challenge), None).map_err(words)?;
            return Ok((token.map_or(Vec::new(), |token| token.to_vec()), false));
        }
        self.0.unwrap(challenge).map_err(words)?;
        Ok((self.0.wrap(false, &NO_LAYER).map_err(words)?.to_vec(), true))
    }
}

fn words(error: Error) -> String {
    error.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The safe wrapper takes a keytab only from the process's environment, and each cluster has its own.
#[allow(unsafe_code)]
fn credentials(Kerberos { principal, keytab, .. }: &Kerberos) -> Result<Cred, String> {
    let text = |bytes: &[u8]| {
        CString::new(bytes).or(Err("a NUL character stands in the principal or the keytab"))
    };
    let cache = text(format!("MEMORY:hermes-bridge {principal} {}", keytab.display()).as_bytes())?;
    let keytab = text(keytab.as_os_str().as_bytes())?;
    let mut places = [(c"client_keytab", &keytab), (c"ccache", &cache)].map(|(key, value)| {
        sys::gss_key_value_element_desc { key: key.as_ptr(), value: value.as_ptr() }
    });
    let store = sys::gss_key_value_set_desc { count: 2, elements: places.as_mut_ptr() };
    let mut principal = principal.clone().into_bytes();
    let mut buffer =
        sys::gss_buffer_desc { length: principal.len(), value: principal.as_mut_ptr().cast() };
    let (mut minor, mut name, mut own) = (0, null_mut(), null_mut());

    // SAFETY: each pointer is null where the API allows it, or points to a local that outlives the
    // calls. The name is released once, and `Cred` becomes the only owner of the credentials.
    unsafe {
        let mut major = sys::gss_import_name(&mut minor, &mut buffer, null_mut(), &mut name);
        if major == sys::GSS_S_COMPLETE {
            let (forever, usage) = (sys::_GSS_C_INDEFINITE, sys::GSS_C_INITIATE as _);
            major = sys::gss_acquire_cred_from(
                &mut minor,
                name,
                forever,
                null_mut(),
                usage,
                &store,
                &mut own,
                null_mut(),
                null_mut(),
            );
            sys::gss_release_name(&mut 0, &mut name);
        }
        match major {
            sys::GSS_S_COMPLETE => Ok(Cred::from_c(own)),
            _ => Err(words(Error { major: MajorFlags::from_bits_retain(major), minor })),
        }
    }
}
